package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
)

// A contender is one side of a race.
type contender struct {
	name  string
	peer  bool          // it is not corral
	start func() runner // sets it up
}

// A runner makes one run, and fails if that was not the work that the row names.
type runner func() (sample, error)

// A sample is the cost of an operation in one run.
type sample struct{ nanos, allocs float64 }

// A series is a contender's samples, one a round.
type series struct {
	contender
	nanos, allocs []float64
}

// A result is a race's series. The first is the one that the row is about.
type result []series

// race runs the contenders in turn, and starts each round with the next one.
func (t *trial) race(contenders ...contender) result {
	var (
		all     result
		runners []runner
	)
	for _, c := range contenders {
		if !c.peer || t.peers == nil || t.peers.MatchString(c.name) {
			all, runners = append(all, series{contender: c}), append(runners, c.start())
		}
	}
	for round := range t.rounds {
		for turn := range all {
			i := (round + turn) % len(all)
			s := t.runOnce(all[i].name, runners[i])
			all[i].nanos, all[i].allocs = append(all[i].nanos, s.nanos), append(all[i].allocs, s.allocs)
		}
	}
	if t.profiles() {
		i := slices.IndexFunc(all, func(s series) bool { return t.profiled == "" || s.name == t.profiled })
		if i < 0 {
			t.Fatalf("no contender is named %q; the table has their names", t.profiled)
		}
		t.profile(all[i].name, runners[i])
	}
	return all
}

// runOnce repeats a run that failed its check, as one does in which LocalTTL
// ends, and says so.
func (t *trial) runOnce(name string, run runner) sample {
	for attempt := 1; ; attempt++ {
		s, err := run()
		if err == nil {
			return s
		}
		if attempt == 3 {
			t.Fatalf("%s: %v", name, err)
		}
		t.report.repeated++
		fmt.Fprintf(t.log, "%s: repeating a run of %s: %v\n", t.name, name, err)
	}
}

func (s settings) profiles() bool { return s.cpuProfile != "" || s.memProfile != "" }

func (t *trial) profile(name string, run runner) {
	t.profiling = true
	if t.cpuProfile != "" {
		t.must(pprof.StartCPUProfile(t.create(t.cpuProfile)))
	}
	if t.memProfile != "" {
		runtime.MemProfileRate = 16 << 10
	}
	for range t.rounds {
		t.runOnce(name, run)
	}
	pprof.StopCPUProfile()
	if t.memProfile != "" {
		runtime.GC()
		t.must(pprof.Lookup("allocs").WriteTo(t.create(t.memProfile), 0))
	}
}

func (t *trial) create(path string) *os.File {
	file, err := os.Create(path)
	t.must(err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

// A spread is the median of some figures, with the least and the greatest.
type spread struct{ median, low, high float64 }

func spreadOf(figures []float64) spread {
	sorted, n := slices.Sorted(slices.Values(figures)), len(figures)
	return spread{(sorted[(n-1)/2] + sorted[n/2]) / 2, sorted[0], sorted[n-1]}
}

func median(figures []float64) float64 { return spreadOf(figures).median }

// ratios divides round by round, so that what slows a whole round cancels out.
func ratios(a, b []float64) spread {
	quotients := make([]float64, len(a))
	for i := range a {
		quotients[i] = a[i] / b[i]
	}
	return spreadOf(quotients)
}

func (s spread) String() string {
	return fmt.Sprintf("%s (%s–%s)", number(s.median), number(s.low), number(s.high))
}

// percentile sorts the figures, and returns the one that the given share do not exceed.
func percentile(figures []float64, share float64) float64 {
	slices.Sort(figures)
	return figures[min(int(share*float64(len(figures))), len(figures)-1)]
}
