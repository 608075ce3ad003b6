//! Follows a variable's DWARF type down to the member at an offset: `counters[3].value`.

use std::cmp::Reverse;
use std::ops::Range;

use gimli::constants as dw;

use super::dwarf::Entry;
use super::toolchain;

/// The members through which `std::array` holds its elements.
const TRANSPARENT: [&str; 2] = ["_M_elems", "__elems_"];
/// How far a search goes into the fields of fields.
const MAX_NESTING: usize = 8;

/// One level down.
struct Step<'u, 'a> {
    /// As the source would have it, which may be nothing.
    text: String,
    /// What has the type that comes next: a member, a base, an array or a template's parameter.
    holder: Entry<'u, 'a>,
    offset: u64,
}

/// The way from a variable to what lies at an offset in it.
pub fn path(variable: &Entry<'_, '_>, mut offset: u64) -> String {
    let (mut path, mut beyond_path) = (String::new(), offset);
    let mut holder = variable.clone();
    // The class that the path has reached, and then each base on the way into it.
    let mut lineage = Vec::new();
    let is_lock = |of: &Entry<'_, '_>| is_named(of, toolchain::is_lock);
    for _ in 0..Entry::MAX_DEPTH {
        let Some(of) = holder.type_of() else { break };
        if !is_base(&holder) {
            lineage.clear();
        }
        lineage.push(of.clone());
        let step = match payload(&of) {
            Some((step, value)) if value.contains(&offset) => {
                Some(Step { offset: offset - value.start, ..step })
            }
            // To its users, a lock is all one field.
            Some(_) if is_named(&of, toolchain::is_guard) => return path,
            _ if is_lock(&of) || holder.types().any(|it| is_lock(&it)) => return path,
            _ if of.tag() == Some(dw::DW_TAG_array_type) => element(&of, offset),
            _ if of.is_class() => member(&lineage, offset),
            _ => None,
        };
        let Some(step) = step else { break };
        if !step.text.is_empty() {
            path += &step.text;
            beyond_path = step.offset;
        }
        (holder, offset) = (step.holder, step.offset);
    }
    if beyond_path > 0 { format!("{path}+{beyond_path}") } else { path }
}

fn element<'u, 'a>(array: &Entry<'u, 'a>, offset: u64) -> Option<Step<'u, 'a>> {
    let size = array.type_of()?.size()?;
    let mut index = offset.checked_div(size)?;
    let mut indices = String::new();
    for &length in array.dimensions().iter().skip(1).rev() {
        indices.insert_str(0, &format!("[{}]", index.checked_rem(length?)?));
        index /= length?;
    }
    Some(Step { text: format!("[{index}]{indices}"), holder: array.clone(), offset: offset % size })
}

/// Steps into the last class of `lineage`.
fn member<'u, 'a>(lineage: &[Entry<'u, 'a>], offset: u64) -> Option<Step<'u, 'a>> {
    let class = lineage.last()?;
    if is_named(class, toolchain::is_opaque) {
        return None;
    }
    let mut members = fields(class);
    members.sort_by_cached_key(|member| Reverse(member.start()));
    // One of unknown size ends where the next begins. After the last there may be virtual bases.
    let is_derived = members.iter().any(is_base);
    let reaches = |start: u64| {
        let next = members.iter().map(Entry::start).filter(|&it| start < it && it < u64::MAX).min();
        next.map_or(!is_derived, |next| offset < next)
    };
    let (member, offset) = members.iter().find_map(|member| {
        let (inside, of) = (offset.checked_sub(member.start())?, member.type_of()?);
        let size = member.bytes_of_bits().map(|it| it.end - it.start).or_else(|| of.size());
        let holds = size.map_or_else(|| reaches(member.start()), |size| inside < size);
        (holds && !is_empty(&of, 0)).then_some((member, inside))
    })?;
    // A name that cannot be read must not pass for an anonymous member.
    let name = if member.has(dw::DW_AT_name) { member.name()? } else { String::new() };
    if let Some(text) = bit_fields_at(&members, member.start() + offset) {
        return Some(Step { text, holder: member.clone(), offset: 0 });
    }
    let is_unique = |class: &Entry<'_, '_>| namesakes(class, &name, 0) <= 1;
    let text = if name.is_empty() || TRANSPARENT.contains(&name.as_str()) {
        String::new()
    } else if lineage.len() == 1 || is_unique(&lineage[0]) {
        selector(&name)
    } else {
        format!(
            ".{}::{name}",
            lineage[1..].iter().find(|it| is_unique(it)).unwrap_or(class).name()?
        )
    };
    Some(Step { text, holder: member.clone(), offset })
}

/// Such as `.{ready,busy}`, if several have a part of this byte. A sample cannot tell them apart.
fn bit_fields_at(members: &[Entry<'_, '_>], byte: u64) -> Option<String> {
    let is_there = |it: &&Entry<'_, '_>| it.bytes_of_bits().is_some_and(|it| it.contains(&byte));
    let mut there: Vec<_> = members.iter().filter(is_there).take(u8::BITS as usize).collect();
    there.sort_by_key(|it| it.start());
    let names: Vec<_> = there.into_iter().filter_map(Entry::name).collect();
    (names.len() > 1).then(|| format!(".{{{}}}", names.join(",")))
}

/// Rust's tuple fields are `__0`, `__1` and so on.
fn selector(name: &str) -> String {
    let index = name.strip_prefix("__").filter(|index| index.parse::<u32>().is_ok());
    format!(".{}", index.unwrap_or(name))
}

/// The step to the value in a wrapper such as `LazyLock<T>`, and where that lies. Only the first
/// member on the way is named.
fn payload<'u, 'a>(wrapper: &Entry<'u, 'a>) -> Option<(Step<'u, 'a>, Range<u64>)> {
    if !is_named(wrapper, toolchain::is_wrapper) {
        return None;
    }
    // A Rust enum has its parameters in its variants.
    let children = wrapper.children();
    let of_variants = children.iter().filter(|it| it.is_class()).flat_map(Entry::children);
    let holder = children.iter().cloned().chain(of_variants).find(|it| {
        it.tag() == Some(dw::DW_TAG_template_type_parameter)
            && is_named(it, |name| matches!(name, "T" | "_Tp"))
    })?;
    let value = holder.type_of()?;
    let (field, start) = find(wrapper, &value, 0)?;
    let name = field.name().filter(|name| name != "Some");
    let text = name.map(|name| selector(&name)).unwrap_or_default();
    Some((Step { text, holder, offset: 0 }, start..start.checked_add(value.size()?)?))
}

/// The field of a class that leads to a value of this type, and the value's offset in the class.
/// A lock's own state may have that type too.
fn find<'u, 'a>(
    class: &Entry<'u, 'a>,
    value: &Entry<'u, 'a>,
    depth: usize,
) -> Option<(Entry<'u, 'a>, u64)> {
    let lead = |field: Entry<'u, 'a>| {
        let inside = match field.type_of()? {
            of if of.is(value) => 0,
            of if depth < MAX_NESTING => find(&of, value, depth + 1)?.1,
            _ => return None,
        };
        let start = field.start().checked_add(inside)?;
        Some((field, start))
    };
    let mut found: Vec<_> =
        fields(class).into_iter().chain(variants(class)).filter_map(lead).collect();
    if found.len() > 1 {
        found.retain(|(field, _)| is_named(field, |name| matches!(name, "data" | "value")));
    }
    found.pop()
}

/// The members of this name in a class and its bases.
fn namesakes(class: &Entry<'_, '_>, name: &str, depth: usize) -> usize {
    let count = |field: &Entry<'_, '_>| match is_base(field) && depth < MAX_NESTING {
        true => field.type_of().map_or(0, |base| namesakes(&base, name, depth + 1)),
        false => usize::from(is_named(field, |it| it == name)),
    };
    fields(class).iter().map(count).sum()
}

/// The members that each instance has, and then its base classes.
fn fields<'u, 'a>(class: &Entry<'u, 'a>) -> Vec<Entry<'u, 'a>> {
    let mut fields = class.children();
    fields.retain(|field| {
        matches!(field.tag(), Some(dw::DW_TAG_member | dw::DW_TAG_inheritance))
            && !field.has(dw::DW_AT_declaration)
    });
    fields.sort_by_cached_key(is_base);
    fields
}

/// A member for each variant of a Rust enum.
fn variants<'u, 'a>(class: &Entry<'u, 'a>) -> impl Iterator<Item = Entry<'u, 'a>> + use<'u, 'a> {
    let parts = class.children().into_iter().filter(|it| it.tag() == Some(dw::DW_TAG_variant_part));
    parts.flat_map(|part| part.children()).flat_map(|variant| variant.children())
}

/// An empty class claims one byte, or its alignment, and may lie on top of another field.
fn is_empty(of: &Entry<'_, '_>, depth: usize) -> bool {
    let holds_nothing =
        |field: &Entry<'_, '_>| field.type_of().is_some_and(|of| is_empty(&of, depth + 1));
    depth < MAX_NESTING
        && of.is_class()
        && of.size().is_some_and(u64::is_power_of_two)
        && variants(of).next().is_none()
        && fields(of).iter().all(holds_nothing)
}

fn is_base(field: &Entry<'_, '_>) -> bool {
    field.tag() == Some(dw::DW_TAG_inheritance)
}

fn is_named(entry: &Entry<'_, '_>, test: impl Fn(&str) -> bool) -> bool {
    entry.name().is_some_and(|name| test(&name))
}
