package main

import "os"

type Rec struct{ name string }

//go:noinline
func (r *Rec) encode(out []byte) []byte {
	for i := 0; i < len(r.name); i++ { // the loop
		if c := r.name[i]; c >= 'a' && c <= 'z' { // two tests
			out = append(out, c-32) // a letter
		} else if c == '#' {
			panic("no record has that") // never
		}
	}
	return out
}

//go:noinline
func feed(turns chan int) {
	for i := 0; i < 500; i++ {
		turns <- i // blocks
	}
	close(turns)
}

//go:noinline
func spin() {
	for len(os.Args) > 1 {
		os.Args[0] = os.Args[1]
	}
}

func wait() {
	spin() // in an inlined function
}

func main() {
	turns := make(chan int)
	go feed(turns)
	var out []byte
	for range turns { // resumes
		out = (&Rec{"ab-cdefghi"}).encode(out[:0]) // the call
	}
	wait() // the last line
}
