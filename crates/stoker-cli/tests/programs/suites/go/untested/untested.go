package untested

func Order(count int) int { // never
	return count + 1 // never
}
