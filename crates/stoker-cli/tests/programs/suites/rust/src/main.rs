fn main() { // never
    println!("{}", stock::discount(200)); // never
} // never
