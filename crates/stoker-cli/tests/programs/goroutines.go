// Each way in which Go suspends a function and resumes it. The tests know how often each function is called, and from where.
package main

import (
	"os"
	"runtime"
	"sync"
)

var (
	sink uint64
	kept []byte
)

// All the work is here, and every call of it comes after its callers have been suspended.
//
//go:noinline
func spin(turns int) {
	for i := 0; i < turns; i++ {
		sink = sink*31 + uint64(i)
	}
}

//go:noinline
func receive(ch chan int) {
	spin(<-ch)
	for i := 0; i < 100; i++ {
		kept = make([]byte, 1000)
	}
}

//go:noinline
func block() {
	ch := make(chan int)
	go func() { ch <- 3000000 }()
	receive(ch)
}

//go:noinline
func descend(depth int) {
	var padding [40]int
	padding[depth%40] = depth
	if depth > 0 {
		descend(depth - 1)
	}
	spin(10 + padding[39]&1)
}

// The stack of its goroutine is too small from the start.
//
//go:noinline
func large(done chan bool) {
	var padding [4000]int
	padding[sink%4000] = 1
	spin(10 + padding[7])
	done <- true
}

//go:noinline
func grow() {
	descend(300)
	done := make(chan bool)
	for i := 0; i < 3; i++ {
		go large(done)
		<-done
	}
}

//go:noinline
func fail(depth int) {
	if depth == 4 {
		defer spin(1000)
		defer func() { recover() }()
	}
	runtime.Gosched()
	if depth == 0 {
		panic("on purpose")
	}
	fail(depth - 1)
	spin(1000)
}

// The next goroutine takes the place of this one, whose frames have never returned.
//
//go:noinline
func quit() {
	runtime.Gosched()
	spin(1000)
	runtime.Goexit()
}

//go:noinline
func worker(left, right chan int, group *sync.WaitGroup) {
	defer group.Done()
	for i := 0; i < 2; i++ {
		select {
		case turns := <-left:
			spin(turns)
		case turns := <-right:
			spin(turns)
		}
	}
}

//go:noinline
func crowd() {
	var group sync.WaitGroup
	left, right := make(chan int), make(chan int)
	for i := 0; i < 200; i++ {
		group.Add(1)
		go worker(left, right, &group)
	}
	for i := 0; i < 200; i++ {
		left <- 100
		right <- 100
	}
	group.Wait()
}

//go:noinline
func collect() {
	runtime.GC()
	spin(1000)
}

type engine struct{ turns int }

//go:noinline
func (e *engine) run() {
	runtime.Gosched()
	spin(e.turns)
}

// Its `run` only jumps to the engine's.
type machine struct{ *engine }

var runner interface{ run() } = &machine{&engine{1000}}

//go:noinline
func count(yield func(int) bool) {
	for i := 0; i < 5 && yield(i); i++ {
		runtime.Gosched()
	}
}

//go:noinline
func leave() {
	runtime.Gosched()
	if len(os.Args) > 1 {
		spin(1 << 40)
	}
	os.Exit(3)
}

func main() {
	block()
	grow()
	fail(6)
	for i := 0; i < 4; i++ {
		go quit()
		runtime.Gosched()
		runtime.Gosched()
	}
	crowd()
	collect()
	runner.run()
	for range count {
		spin(10)
	}
	leave()
}
