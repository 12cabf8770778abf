package idle

func Wait() int { // never
	return 0 // never
}
