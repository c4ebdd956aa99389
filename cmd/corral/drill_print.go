package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/corralcache/corral/internal/drill"
)

func printDrillJSON(w io.Writer, outcomes []drill.Outcome) error {
	encoder := json.NewEncoder(w)
	for _, outcome := range outcomes {
		for _, result := range outcome.Results {
			if err := encoder.Encode(result); err != nil {
				return err
			}
		}
	}
	return nil
}

func printDrill(w io.Writer, outcomes []drill.Outcome) {
	bold, faint := lipgloss.NewStyle().Bold(true), lipgloss.NewStyle().Faint(true)
	row := func(strategy string, c []string, note string) string {
		line := fmt.Sprintf("  %-12s %12s %8s %7s %7s %8s %8s  %s", strategy, c[0], c[1], c[2], c[3], c[4], c[5], note)
		return strings.TrimRight(line, " ")
	}
	for _, outcome := range outcomes {
		fmt.Fprintf(w, "\n%s: %s\n", bold.Render(outcome.Scenario), outcome.Story)
		fmt.Fprintln(w, faint.Render(row("", drill.Columns(), "")))
		for _, result := range outcome.Results {
			line := row(result.Strategy, result.Cells(), result.Note)
			if result.Strategy == drill.Corral {
				line = bold.Render(line)
			}
			fmt.Fprintln(w, line)
		}
		var kept []string
		for _, check := range outcome.Ours().Checks {
			if check.Verdict == drill.Kept {
				kept = append(kept, check.Promise)
			} else {
				fmt.Fprintf(w, "  %s %s: %s\n", inVerdictColour(check.Verdict, strings.ToUpper(string(check.Verdict))+":"), check.Promise, check.Seen)
			}
		}
		if len(kept) > 0 {
			fmt.Fprintf(w, "  %s %s\n", inVerdictColour(drill.Kept, "kept:"), strings.Join(kept, "; "))
		}
	}
	fmt.Fprintf(w, "\n%s\n", inVerdictColour(drill.Conclusion(outcomes)))
}

func inVerdictColour(verdict drill.Verdict, text string) string {
	colour := lipgloss.Green
	switch verdict {
	case drill.Inconclusive:
		colour = lipgloss.Yellow
	case drill.Broken:
		colour = lipgloss.Red
	}
	return lipgloss.NewStyle().Foreground(colour).Render(text)
}

// drillProgress is a bar on a terminal, and elsewhere a line a scenario. It says
// nothing until the drill has begun, so that a failure to begin is one line.
type drillProgress struct {
	w       io.Writer
	heading string
	bar     *progressbar.ProgressBar
}

func newDrillProgress(w io.Writer, config drill.Config) *drillProgress {
	heading := "Drilling " + printable(config.Fleet())
	if config.Redis == nil {
		heading += " (--redis URL uses a real Redis)"
	}
	return &drillProgress{w: w, heading: heading}
}

func (p *drillProgress) show(progress drill.Progress) {
	if p.heading != "" {
		fmt.Fprintln(p.w, p.heading)
		p.heading = ""
		if file, ok := p.w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
			p.bar = progressbar.NewOptions(progress.Total, progressbar.OptionSetWriter(p.w), progressbar.OptionSetWidth(24),
				progressbar.OptionSetPredictTime(false), progressbar.OptionShowDescriptionAtLineEnd(), progressbar.OptionClearOnFinish())
		}
	}
	switch {
	case p.bar != nil:
		p.bar.Describe(strings.Join(progress.Running, ", "))
		_ = p.bar.Set(progress.Done)
	case progress.Finished != nil:
		fmt.Fprintf(p.w, "%3d%%  %s: %s\n", 100*progress.Done/progress.Total, progress.Finished.Scenario, progress.Finished.Ours().Verdict)
	}
}

func (p *drillProgress) end() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
