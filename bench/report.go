package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"
)

type table struct {
	name   string
	header []string
	lines  [][]string
}

func (t *table) add(cells ...string) { t.lines = append(t.lines, cells) }

func (t *table) markdown() string {
	line := func(cells []string) string { return "| " + strings.Join(cells, " | ") + " |\n" }
	text := line(t.header) + strings.Repeat("|---", len(t.header)) + "|\n"
	for _, cells := range t.lines {
		text += line(cells)
	}
	return text
}

func (t *table) print(out io.Writer) {
	if len(t.lines) > 0 {
		fmt.Fprintf(out, "\n## %s\n\n%s\n", t.name, t.markdown())
	}
}

// A report is all that one invocation has found.
type report struct {
	settings
	tables        []*table
	targets, wins *table
	began         time.Time
	redisVersion  string
	repeated      int
}

func newReport(s settings) *report {
	return &report{
		settings: s,
		began:    time.Now(),
		targets:  &table{name: "targets", header: []string{"Row", "Target", "Measured", "Holds"}},
		wins:     &table{name: "wins", header: []string{"Row", "Faster than corral, with corral's time ÷ its"}},
	}
}

func (r *report) summary() []*table {
	setting := &table{name: "setting", header: []string{"Machine", "Software", "Run"}}
	how := fmt.Sprintf("%d rounds of %v; runs repeated: %d; %.0f s in all", r.rounds, r.duration, r.repeated, time.Since(r.began).Seconds())
	if r.shrink > 1 {
		how += fmt.Sprintf("; shrunk %d times", r.shrink)
	}
	setting.add(fmt.Sprintf("%d cores, %s, %s", runtime.GOMAXPROCS(0), processor(), runtime.GOOS),
		runtime.Version()+", Redis "+r.redisVersion, how)
	return []*table{r.wins, r.targets, setting}
}

func processor() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // Linux only
	for line := range strings.Lines(string(info)) {
		if field, name, _ := strings.Cut(line, ":"); strings.TrimSpace(field) == "model name" {
			return strings.TrimSpace(name)
		}
	}
	return runtime.GOARCH
}

// updateDocument puts each table between the lines "<!-- NAME -->" and "<!-- end -->".
func updateDocument(path string, tables []*table) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	text := string(content)
	for _, t := range tables {
		open, end := "<!-- "+t.name+" -->\n", "<!-- end -->"
		before, rest, _ := strings.Cut(text, open)
		_, after, found := strings.Cut(rest, end)
		if !found {
			return fmt.Errorf("%s has no place for a table; add the lines %q and %q", path, strings.TrimSpace(open), end)
		}
		text = before + open + "\n" + t.markdown() + "\n" + end + after
	}
	return os.WriteFile(path, []byte(text), 0o644)
}

func raceHeader() []string {
	return []string{"Row", "Contender", "Time", "Allocations", "First ÷ this"}
}

// show adds a race to a table with raceHeader.
func (t *trial) show(r result) {
	for i, s := range r {
		row, ratio := t.row, ""
		if i > 0 {
			row, ratio = "", ratios(r[0].nanos, s.nanos).String()
		}
		t.table.add(row, s.name, duration(median(s.nanos)), fmt.Sprintf("%.0f", median(s.allocs)), ratio)
	}
	t.noteWins(r)
}

func (t *trial) noteWins(r result) {
	var winners []string
	for _, s := range r {
		if ratio := ratios(r[0].nanos, s.nanos).median; s.peer && ratio > 1 {
			winners = append(winners, s.name+" "+number(ratio))
		}
	}
	if len(winners) > 0 {
		t.report.wins.add(t.name, strings.Join(winners, "; "))
	}
}

func (t *trial) judge(target, measured string, holds bool) {
	verdict := "**no**"
	if holds {
		verdict = "yes"
	}
	t.report.targets.add(t.name, target, measured, verdict)
}

// atMost judges the first contender's time against another's, if that one ran.
func (t *trial) atMost(r result, limit float64, name string) {
	for _, s := range r {
		if s.name == name {
			ratio := ratios(r[0].nanos, s.nanos)
			t.judge(fmt.Sprintf("at most %g × %s", limit, name), ratio.String(), ratio.median <= limit)
		}
	}
}

// noAllocation allows for those of heartbeats and of the loop itself.
func (t *trial) noAllocation(r result) {
	allocs := median(r[0].allocs)
	t.judge("no allocation", fmt.Sprintf("%.3f", allocs), allocs < 0.01)
}

// number has about three significant digits.
func number(x float64) string {
	digits := 0
	switch {
	case x > 0 && x < 0.1:
		digits = 3
	case x < 10:
		digits = 2
	case x < 100:
		digits = 1
	}
	return strconv.FormatFloat(x, 'f', digits, 64)
}

func duration(nanos float64) string {
	for _, unit := range []string{"ns", "µs", "ms"} {
		if nanos < 1000 {
			return number(nanos) + " " + unit
		}
		nanos /= 1000
	}
	return number(nanos) + " s"
}
