//! NVTX ranges. NVTX is compiled into each program and library, and loads the tool that
//! `NVTX_INJECTION64_PATH` names. The tool then fills in the functions that it wants to hear of.

#![allow(non_snake_case, reason = "the name is NVTX's")]

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};

use super::abi::{In, Out, Text};
use crate::process::lock;
use crate::worker::regions;

/// The table that gives access to a program's function pointers, and the two groups that have ranges.
const CALLBACKS: u32 = 1;
const CORE: u32 = 1;
const DOMAINS: u32 = 5;

/// A domain or a registered string: the number of its text, from 1. The default domain is 0.
type Handle = usize;
type Slots = In<Out<*const ()>>;

#[derive(Clone, Copy)]
#[repr(C)]
struct Callbacks {
    _size: usize,
    functions: Option<extern "C" fn(u32, &mut Slots, &mut u32) -> i32>,
}

/// `nvtxEventAttributes_t`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Attributes {
    _before_message: [u64; 4],
    message_type: i32,
    message: Message,
}

#[derive(Clone, Copy)]
#[repr(C)]
union Message {
    narrow: Text,
    wide: In<u32>,
    registered: Handle,
}

#[derive(Default)]
struct Texts {
    all: Vec<String>,
    handles: HashMap<String, Handle>,
}

static TEXTS: LazyLock<Mutex<Texts>> = LazyLock::new(Mutex::default);

thread_local! {
    /// The ranges that this thread has pushed, each with its domain.
    static PUSHED: RefCell<Vec<(Handle, u64)>> = const { RefCell::new(Vec::new()) };
}

fn narrow(text: Text) -> String {
    text.get().unwrap_or_default()
}

fn wide(text: In<u32>) -> String {
    let characters = (0..).map_while(|index| text.at(index).ok().filter(|&character| character != 0));
    characters.filter_map(char::from_u32).collect()
}

fn name_in(attributes: In<Attributes>) -> String {
    let Some(Attributes { message_type, message, .. }) = attributes.optional() else { return String::new() };
    // SAFETY: the type says which member the caller set.
    unsafe {
        match message_type {
            1 => narrow(message.narrow),
            2 => wide(message.wide),
            3 => lock(&TEXTS).all.get(message.registered.wrapping_sub(1)).cloned().unwrap_or_default(),
            _ => String::new(),
        }
    }
}

fn handle_of(text: String) -> Handle {
    let Texts { all, handles } = &mut *lock(&TEXTS);
    *handles.entry(text).or_insert_with_key(|text| {
        all.push(text.clone());
        all.len()
    })
}

/// Both return the range's depth in its domain, or a negative number.
fn push(domain: Handle, name: &str) -> i32 {
    let push = |pushed: &RefCell<Vec<_>>| {
        let depth = depth(&pushed.borrow(), domain);
        pushed.borrow_mut().push((domain, regions::start(name)));
        depth
    };
    PUSHED.try_with(push).unwrap_or(-1)
}

extern "C" fn pop(domain: Handle) -> i32 {
    let pop = |pushed: &RefCell<Vec<(Handle, u64)>>| {
        let mut pushed = pushed.borrow_mut();
        let last = pushed.iter().rposition(|range| range.0 == domain)?;
        regions::end(pushed.remove(last).1);
        Some(depth(&pushed, domain))
    };
    PUSHED.try_with(pop).ok().flatten().unwrap_or(-1)
}

fn depth(pushed: &[(Handle, u64)], domain: Handle) -> i32 {
    pushed.iter().filter(|range| range.0 == domain).count() as i32
}

/// Makes a C function of a closure, and gives its address.
macro_rules! function {
    (|$($parameter:ident: $type:ty),*| -> $result:ty $body:block) => {{
        extern "C" fn function($($parameter: $type),*) -> $result $body
        function as *const ()
    }};
}

/// Each function with its group and its number there.
#[rustfmt::skip]
fn functions() -> [(u32, usize, *const ()); 16] {
    [
        (CORE, 4, function!(|attributes: In<Attributes>| -> u64 { regions::start(&name_in(attributes)) })),
        (CORE, 5, function!(|name: Text| -> u64 { regions::start(&narrow(name)) })),
        (CORE, 6, function!(|name: In<u32>| -> u64 { regions::start(&wide(name)) })),
        (CORE, 7, function!(|id: u64| -> () { regions::end(id) })),
        (CORE, 8, function!(|attributes: In<Attributes>| -> i32 { push(0, &name_in(attributes)) })),
        (CORE, 9, function!(|name: Text| -> i32 { push(0, &narrow(name)) })),
        (CORE, 10, function!(|name: In<u32>| -> i32 { push(0, &wide(name)) })),
        (CORE, 11, function!(| | -> i32 { pop(0) })),
        (DOMAINS, 2, function!(|_domain: Handle, attributes: In<Attributes>| -> u64 { regions::start(&name_in(attributes)) })),
        (DOMAINS, 3, function!(|_domain: Handle, id: u64| -> () { regions::end(id) })),
        (DOMAINS, 4, function!(|domain: Handle, attributes: In<Attributes>| -> i32 { push(domain, &name_in(attributes)) })),
        (DOMAINS, 5, pop as *const ()),
        (DOMAINS, 10, function!(|_domain: Handle, text: Text| -> Handle { handle_of(narrow(text)) })),
        (DOMAINS, 11, function!(|_domain: Handle, text: In<u32>| -> Handle { handle_of(wide(text)) })),
        (DOMAINS, 12, function!(|name: Text| -> Handle { handle_of(narrow(name)) })),
        (DOMAINS, 13, function!(|name: In<u32>| -> Handle { handle_of(wide(name)) })),
    ]
}

/// Returns 1 if it has taken the ranges over.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjectionNvtx2(export_table: Option<extern "C" fn(u32) -> In<Callbacks>>) -> i32 {
    let Some(slots_of) = export_table.and_then(|table| table(CALLBACKS).optional()?.functions) else {
        return 0;
    };
    for (group, number, function) in functions() {
        let (mut slots, mut count) = (Slots::NULL, 0);
        if slots_of(group, &mut slots, &mut count) != 0 && number < count as usize {
            slots.at(number).into_iter().for_each(|slot| slot.offer(function));
        }
    }
    1
}
