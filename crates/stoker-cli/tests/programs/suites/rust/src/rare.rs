#[cfg(target_arch = "wasm32")]
pub fn page_size() -> u32 { // never
    65536 // never
}

macro_rules! adder {
    ($name:ident) => {
        pub fn $name(count: u32) -> u32 { // never
            count + 12 // never
        }
    };
}

adder!(add_a_dozen);

pub async fn restock(count: u32) -> u32 { // once
    let doubled = count * 2; // never
    doubled + 1 // never
}

pub fn keep_if(name: String, is_kept: bool) -> Option<String> { // once
    if is_kept { // once
        return Some(name); // once
    }
    None // never
}
