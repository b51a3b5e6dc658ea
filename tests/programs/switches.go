// Spends its time where Go switches stacks: switches MODE [DURATION]. Each mode ends in its own function.
package main

/*
void back(void);
static volatile long sink;
__attribute__((noinline)) static void spin(void) { for (int i = 0; i < 1000000; i++) sink++; }
static void in_c(int calls_back) { if (calls_back) back(); else spin(); sink++; }
*/
import "C"

import (
	"os"
	"runtime"
	"time"
)

var sink int

func inlined(rounds int) {
	for i := 0; i < rounds; i++ {
		sink = sink*3 + 1
	}
}

//go:noinline
func leaf() { inlined(1000000) }

//go:noinline
func recurse(depth int) int {
	if depth == 0 {
		return 0
	}
	return recurse(depth-1) + 1
}

//go:noinline
func grow(done chan int) { done <- recurse(300) }

//go:noinline
func rescue() {
	_ = recover()
	leaf()
}

//go:noinline
func dereference(pointer *int) int { return *pointer + 1 }

//go:noinline
func crash() {
	defer rescue()
	sink += dereference(nil)
}

//go:noinline
func work(mode string) {
	switch mode {
	case "plain":
		leaf()
	case "system":
		runtime.Callers(0, make([]uintptr, 8))
		runtime.Stack(make([]byte, 4096), false)
	case "grow":
		done := make(chan int)
		go grow(done)
		<-done
	case "fault":
		crash()
	case "c":
		C.in_c(0)
	case "callback":
		C.in_c(1)
	}
}

func main() {
	length := 400 * time.Millisecond
	if len(os.Args) > 2 {
		length, _ = time.ParseDuration(os.Args[2])
	}
	for start := time.Now(); time.Since(start) < length; {
		work(os.Args[1])
	}
}
