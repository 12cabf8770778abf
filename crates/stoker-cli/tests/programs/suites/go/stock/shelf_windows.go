package stock

func drive() string { // no code
	return "C:" // no code
}
