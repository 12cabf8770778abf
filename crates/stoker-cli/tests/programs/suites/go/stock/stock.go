package stock

func Level(count int) string { // 2 times
	if count == 0 { // 2 times
		return "empty" // once
	}
	if count < 10 { // once
		return "low" // once
	}
	return "full" // never
}

func Total(counts []int) int { // once
	sum := 0
	for _, count := range counts { // 4 times
		sum += count // 3 times
	}
	return sum // once
}

func Discount(price int) int { // never
	return price - 10 // never
}
