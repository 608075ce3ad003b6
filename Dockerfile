# The image that `cargo xtask dist` builds, for those who have a container engine:
#
#     docker build --platform linux/arm64 -t localhost/spe-exporter:0.1.0 .

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# Naming the target keeps the static link from procedural macros, which cannot have it.
RUN target=$(rustc --print host-tuple) \
    && RUSTFLAGS='-Ctarget-feature=+crt-static' \
        cargo build --locked --release --package spe-user --target "$target" \
    && install -D "target/$target/release/spe-exporter" /image/usr/local/bin/spe-exporter \
    && install -D -m 644 -t /image/usr/share/doc/spe-exporter LICENSE-APACHE LICENSE-MIT

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/local/bin
EXPOSE 10912
ENTRYPOINT ["spe-exporter"]
CMD ["run"]
