//go:build wasip1

package stock

var Hook = func(count int) int { // never
	return count * 2 // never
}

func Pages() int { // never
	return 1 // never
}
