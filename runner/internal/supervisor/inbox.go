package supervisor

import (
	"maps"
	"slices"
	"sync"

	"github.com/tfrun/tfrun/runner/internal/lifecycle"
	"github.com/tfrun/tfrun/store"
)

// inbox is the only way in which other goroutines speak to the loop.
type inbox struct {
	woken chan struct{}

	mu     sync.Mutex
	seen   lifecycle.Observed
	events []store.Event
}

func newInbox() *inbox {
	return &inbox{
		woken: make(chan struct{}, 1),
		seen:  lifecycle.Observed{Logged: map[string]bool{}, Released: map[string]bool{}, Health: map[string]lifecycle.Health{}},
	}
}

func (in *inbox) wake() {
	select {
	case in.woken <- struct{}{}:
	default:
	}
}

// update changes what the next pass will observe.
func (in *inbox) update(change func(*lifecycle.Observed)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	change(&in.seen)
	in.wake()
}

// fail ends the run for a failure that isn't the job's. The first one counts.
func (in *inbox) fail(reason, message string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.seen.Breakdown == nil {
		in.seen.Breakdown = &lifecycle.Breakdown{Reason: reason, Message: message}
		in.wake()
	}
}

func (in *inbox) read(desire store.Desire) lifecycle.Observed {
	in.mu.Lock()
	defer in.mu.Unlock()
	seen := in.seen
	seen.Desire, seen.Logged, seen.Health, seen.Released = desire, maps.Clone(seen.Logged), maps.Clone(seen.Health), maps.Clone(seen.Released)
	seen.Injections = slices.Clone(seen.Injections)
	return seen
}

func (in *inbox) addEvent(event store.Event) {
	in.mu.Lock()
	defer in.mu.Unlock()
	event.Time = now()
	in.events = append(in.events, event)
	in.wake()
}

// pendingEvents leaves them in the inbox, in case they can't be stored.
func (in *inbox) pendingEvents() []store.Event {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.events)
}

func (in *inbox) dropEvents(count int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.events = in.events[count:]
}
