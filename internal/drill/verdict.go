package drill

import "time"

// Verdict says whether corral kept a promise.
type Verdict string

// The verdicts.
const (
	Kept Verdict = "kept"
	// Inconclusive is a miss under conditions for which the promise is not made.
	Inconclusive Verdict = "inconclusive"
	Broken       Verdict = "broken"
)

// Check is one promise, and what became of it.
type Check struct {
	Promise string  `json:"promise"`
	Verdict Verdict `json:"verdict"`
	Seen    string  `json:"seen"`
}

type verdict struct {
	delay   time.Duration // see type delay
	trouble int           // store calls that failed, and were not meant to
	checks  []Check
}

// always checks a promise that no delay excuses.
func (v *verdict) always(promise string, kept bool, seen string, args ...any) {
	check := Check{promise, Kept, sprintf(seen, args...)}
	if !kept {
		check.Verdict = Broken
	}
	v.checks = append(v.checks, check)
}

// given checks a promise that needs a working store, and no delay beyond slack.
func (v *verdict) given(slack time.Duration, promise string, kept bool, seen string, args ...any) {
	v.always(promise, kept, seen, args...)
	switch check := &v.checks[len(v.checks)-1]; {
	case kept:
	case v.trouble > 0:
		check.Verdict = Inconclusive
		check.Seen += sprintf(", but the store failed or refused %d calls", v.trouble)
	case v.delay > slack:
		check.Verdict = Inconclusive
		check.Seen += sprintf(", but this machine or the store stalled for %v", millis(v.delay))
	}
}

func (v *verdict) noErrors(ours *trial) {
	v.always("no errors", ours.result.Errors == 0, "%d of %d requests failed", ours.result.Errors, ours.result.Requests)
}

func (v *verdict) oneLoad(ours *trial) {
	v.given(leaseSlack, "one origin call", len(ours.calls) == 1, "the origin counted %d", len(ours.calls))
}

func (v *verdict) overall() Verdict {
	overall := Kept
	for _, check := range v.checks {
		if check.Verdict != Kept && overall != Broken {
			overall = check.Verdict
		}
	}
	return overall
}
