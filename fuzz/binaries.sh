# Writes the seeds of the `binary` target into the current folder, from the sources in $1.
# Each is a small library, followed by the file that holds the rest of its debug information.
set -eu
sources=$1
small="-g -O1 -fPIC -fdebug-prefix-map=$PWD=/"
link="-shared -nostdlib -Wl,-z,noseparate-code,-z,max-page-size=16,-z,common-page-size=16"
seed() {
	cat lib.so ${2-} > "$1.seed"
	# The host's compiler built it, and only arm64 files are read.
	printf '\267' | dd of="$1.seed" bs=1 seek=18 conv=notrunc status=none
}
classes() {
	c++ $small -c "$sources/strangers.cc" -o lib.o "$@"
	c++ $link lib.o -o lib.so
}

compress=-Wl,--compress-debug-sections
for format in -gdwarf-4 -gdwarf-5 $compress=zlib-gnu $compress=zstd -gz; do
	cc $small $link $format "$sources/counters.c" "$sources/locks.c" -o lib.so
	seed "c$format"
done
objcopy --only-keep-debug lib.so shared
objcopy --strip-debug --add-gnu-debuglink=shared lib.so
seed linked shared

classes -fdebug-types-section
seed types
classes -gsplit-dwarf
seed split lib.dwo
classes -gsplit-dwarf -gdwarf-4
dwp lib.dwo -o lib.so.dwp
seed packaged lib.so.dwp
classes
cp lib.so twin.so
dwz -r -m shared lib.so twin.so
seed dwz shared

rustc -g -O --edition 2024 --crate-type lib --crate-name w --emit obj "$sources/wrappers.rs.txt" -o lib.o
cc $link lib.o -o lib.so
seed rust
