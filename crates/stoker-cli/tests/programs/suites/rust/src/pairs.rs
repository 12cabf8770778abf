pub fn swap<A, B>(pair: (A, B)) -> (B, A) { // never
    (pair.1, pair.0) // never
}
