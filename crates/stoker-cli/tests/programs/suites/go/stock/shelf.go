package stock

type Shelf struct{ width int }

func (s *Shelf) Fits(width int) bool { // never
	return width <= s.width // never
}
