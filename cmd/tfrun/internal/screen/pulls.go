package screen

import (
	"fmt"
	"time"

	"github.com/docker/go-units"

	"github.com/tfrun/tfrun/runner"
)

// Pulls shows the progress of image pulls: redrawn in place on a terminal, and
// as a line now and then anywhere else.
type Pulls struct {
	screen  *Screen
	shownAt map[string]time.Time
}

// NewPulls draws on s.
func NewPulls(s *Screen) *Pulls { return &Pulls{screen: s, shownAt: map[string]time.Time{}} }

// Show takes the latest state of one pull.
func (p *Pulls) Show(pull runner.Pull) {
	s, interval := p.screen, 5*time.Second
	if s.colour {
		interval = 100 * time.Millisecond
	}
	last, begun := p.shownAt[pull.Image]
	if begun && !pull.Ended && time.Since(last) < interval {
		return
	}
	p.shownAt[pull.Image] = time.Now()

	progress := fmt.Sprintf("%d of %d layers, %s of %s", pull.LayersDone, pull.Layers,
		units.HumanSize(float64(pull.BytesDone)), units.HumanSize(float64(pull.Bytes)))
	if s.colour {
		s.Printf("\r\x1b[K")
	}
	switch {
	case !begun:
		s.Say("pulling %s", pull.Image)
	case pull.Layers == 0:
	case s.colour && !pull.Ended:
		s.Printf("  %s %s", s.bar(pull.BytesDone, pull.Bytes), progress)
	default:
		s.Say("%s: %s", pull.Image, progress)
	}
	s.Flush()
}
