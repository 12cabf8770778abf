package main

import (
	"os"
	"runtime"
)

func drain(turns chan int, done chan bool) {
	for range turns {
	}
	done <- true
}

func main() {
	turns, done := make(chan int), make(chan bool)
	for i := 0; i < 3; i++ {
		go drain(turns, done)
	}
	for i := 0; i < 100; i++ { // the long loop
		turns <- i // sends
	}
	close(turns)
	for i := 0; i < 3; i++ {
		<-done // waits
	}
	for i := 0; i < 40; i++ { // always blocks
		runtime.Gosched()
	}
	runtime.GC()
	if len(os.Args) > 1 {
		for {
		}
	}
}
