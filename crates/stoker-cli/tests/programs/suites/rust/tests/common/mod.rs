#![allow(dead_code)]

pub fn sum_of(text: &str) -> u32 { // 2 times
    stock::total(text).unwrap() // 2 times
}
