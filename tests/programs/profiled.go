// Writes cpu.pb.gz and heap.pb.gz with Go's own profiler.
package main

import (
	"os"
	"runtime"
	"runtime/pprof"
	"time"
)

var kept [][]byte

//go:noinline
func build() {
	for start := time.Now(); time.Since(start) < 300*time.Millisecond; {
		kept = append(kept[:len(kept)%1000], make([]byte, 10000))
	}
}

func main() {
	cpu, _ := os.Create("cpu.pb.gz")
	heap, _ := os.Create("heap.pb.gz")
	_ = pprof.StartCPUProfile(cpu)
	build()
	pprof.StopCPUProfile()
	kept = kept[:cap(kept)]
	runtime.GC()
	_ = pprof.WriteHeapProfile(heap)
}
