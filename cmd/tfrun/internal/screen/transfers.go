package screen

import (
	"fmt"
	"time"

	"github.com/docker/go-units"

	"github.com/tfrun/tfrun/runner"
)

// Transfers shows images on their way: redrawn in place on a terminal, and as
// a line now and then anywhere else.
type Transfers struct {
	screen  *Screen
	shownAt map[string]time.Time
}

// NewTransfers draws on s.
func NewTransfers(s *Screen) *Transfers {
	return &Transfers{screen: s, shownAt: map[string]time.Time{}}
}

// Show takes the latest state of one transfer.
func (ts *Transfers) Show(t runner.Transfer) {
	s, interval := ts.screen, 5*time.Second
	if s.colour {
		interval = 100 * time.Millisecond
	}
	what := "pulling " + t.Image
	switch {
	case t.Sent:
		what = fmt.Sprintf("sending %s to %s", t.Image, t.Node)
	case t.Node != "":
		what += " on " + t.Node
	}
	last, begun := ts.shownAt[what]
	if begun && !t.Ended && time.Since(last) < interval {
		return
	}
	ts.shownAt[what] = time.Now()

	progress := fmt.Sprintf("%s of %s", units.HumanSize(float64(t.BytesDone)), units.HumanSize(float64(t.Bytes)))
	if layers := fmt.Sprintf("%d of %d layers", t.LayersDone, t.Layers); t.Bytes == 0 {
		progress = layers
	} else if t.Layers > 0 {
		progress += ", " + layers
	}
	switch {
	case !begun:
		s.Say("%s", what)
	case t.Layers == 0 && t.Bytes == 0:
	case s.colour && !t.Ended:
		s.Progress(fmt.Sprintf("%s %s %s", s.bar(t.BytesDone, t.Bytes), progress, Text(t.Node)))
	default:
		s.Say("%s: %s", what, progress)
	}
}
