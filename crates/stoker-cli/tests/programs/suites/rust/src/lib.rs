pub fn unused_at_the_top() -> u32 { // never
    7 // never
}

pub mod pairs;
pub mod rare;

use std::num::ParseIntError;

#[derive(Debug, PartialEq)] // no code
pub enum Level {
    Empty,
    Low,
    Full,
}

pub fn level(count: u32) -> Level { // 2 times
    if count == 0 { // 2 times
        Level::Empty // once
    } else if count < 10 { // once
        Level::Low // once
    } else {
        Level::Full // never
    }
}

pub fn total(text: &str) -> Result<u32, ParseIntError> { // 2 times
    let mut sum = 0; // 2 times
    for word in text.split(',') {
        let count: u32 = word.parse()?; // 5 times
        if count > 0 { // 5 times
            sum += count; // 5 times
        }
        if sum > 99 { // 5 times
            break;
        }
    }
    assert!( // 2 times
        sum < 200, // 2 times
        "too many",
    );
    Ok(sum) // 2 times
}

pub fn advice(level: &Level) -> String {
    let urgency = match level { // once
        Level::Empty => "now", // once
        Level::Low => "soon", // never
        Level::Full => return String::new(), // never
    };
    format!(
        "order {}",
        urgency,
    )
}

pub fn discount(price: u32) -> u32 { // never
    if price > 100 { // never
        return price - 10; // never
    }
    price // never
}

pub fn largest<T: Ord + Copy>(items: &[T]) -> Option<T> { // never
    items.iter().copied().max() // never
}

#[cfg(windows)]
pub fn elsewhere() -> u32 { // no code
    1 // no code
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_empty() {
        assert_eq!(advice(&level(0)), "order now"); // once
    }
}
