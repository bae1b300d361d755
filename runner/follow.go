package runner

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/tfrun/tfrun/runner/internal/supervisor"
	"github.com/tfrun/tfrun/store"
)

const (
	// A run is looked at more often just after its verdict, when it is about to end.
	followInterval, endingInterval = 20 * time.Millisecond, 3 * time.Millisecond
	// checkInterval is how often the store is read, and the supervisor looked
	// for, when nothing seems to have changed.
	checkInterval = 500 * time.Millisecond
	// logLag holds an event back, so that a replica's last lines come before its exit.
	logLag = 150 * time.Millisecond
	// maxAdoptions bounds the supervisors that may die in a row with no progress.
	maxAdoptions = 8
	// exitPatience bounds the wait for a finished run's supervisor to exit.
	exitPatience = time.Minute
)

// Watch says what Follow passes on, and for how long.
type Watch struct {
	Filter
	// Output gets the logs, and Event the events, in the order of their times. Either may be nil.
	Output func(Output)
	Event  func(store.Event)
	// CaughtUp, if set, is called whenever there is nothing more for now.
	CaughtUp func(Stage)
	// UntilEnd goes on until the run holds nothing and its logs are stored.
	UntilEnd bool
}

// Stage is how far a run has come.
type Stage struct {
	Phase store.Phase
	// Since is when it joined the queue or, after that, was admitted.
	Since time.Time
	// Position is its place in the queue, or zero.
	Position int
	// Started counts the replicas that are no longer pending.
	Started, Replicas int
}

func (run stored) stage() Stage {
	stage := Stage{Phase: run.Run.Phase, Since: run.Run.QueuedAt, Replicas: len(run.Replicas)}
	if run.Run.Admitted {
		stage.Since = run.Run.AdmittedAt
	}
	if run.Run.Wait != nil {
		stage.Position = run.Run.Wait.Position
	}
	for _, r := range run.Replicas {
		if r.Phase != store.ReplicaPending {
			stage.Started++
		}
	}
	return stage
}

// Filter picks part of a run. Its zero value picks all.
type Filter struct {
	Replica string
	// Container is by default the main one if Replica is set, and otherwise every one.
	Container string
	Attempt   int
}

// Follow passes on a run's logs and events from their beginning.
func (r *Runner) Follow(ctx context.Context, id string, watch Watch) error {
	return r.follow(ctx, id, watch, func(store.Run, store.Desire) bool { return false })
}

// follow also ends as soon as enough holds.
func (r *Runner) follow(ctx context.Context, id string, watch Watch, enough func(store.Run, store.Desire) bool) error {
	f := &follower{Runner: r, watch: watch}
	stamp := r.home.Dir.Stamp()
	var err error
	if f.run, err = r.load(id); err != nil {
		return err
	}
	if f.logs, err = newLogMerger(r.home.Dir, f.run, watch.Filter, watch.UntilEnd); err != nil {
		return err
	}
	if err := f.refresh(); err != nil {
		return err
	}

	for checked := time.Now(); ; {
		idle, err := f.deliver(ctx)
		if err != nil || !watch.UntilEnd {
			return err
		}
		if f.run.Run.Finished {
			r.awaitSupervisor(ctx, id)
			return nil
		}
		if enough(f.run.Run, f.desire) {
			return nil
		}
		interval := followInterval
		if verdict := f.run.Run.Verdict; verdict != nil && time.Since(verdict.At) < time.Second {
			interval = endingInterval
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(max(interval, 10*idle)): // a huge gang's files take a while to look at
		}

		latest, due := r.home.Dir.Stamp(), time.Since(checked) > checkInterval
		if due {
			if checked, err = time.Now(), f.keepSupervised(); err != nil {
				return err
			}
		}
		if due || latest != stamp {
			if stamp, err = latest, f.refresh(); err != nil {
				return err
			}
		}
	}
}

type follower struct {
	*Runner
	watch  Watch
	run    stored
	desire store.Desire
	logs   *logMerger

	events     []store.Event // read, and not yet passed on
	eventsRead int
	adoptions  int
}

func (f *follower) refresh() error {
	return f.home.Store.View(func(tx *store.Tx) (err error) {
		id := f.run.Run.ID
		if f.desire, err = tx.Desire(id); err != nil {
			return err
		}
		if run, err := tx.Run(id); err != nil || run.Revision != f.run.Run.Revision {
			if f.run, err = read(tx, id); err != nil {
				return err
			}
			f.adoptions = 0
		}
		if f.watch.Event == nil {
			return nil
		}
		events, err := tx.Events(id, f.eventsRead)
		f.events, f.eventsRead = append(f.events, events...), f.eventsRead+len(events)
		return err
	})
}

// deliver passes on all that is stored so far, and says how long it took to
// find out that there was nothing.
func (f *follower) deliver(ctx context.Context) (idle time.Duration, err error) {
	began := time.Now()
	if f.watch.Output != nil {
		f.logs.add(f.run)
		err = f.logs.drain(ctx, f.run.logsUntil(), func(output Output) {
			f.deliverEvents(output.Time)
			f.watch.Output(output)
			began = time.Time{}
		})
	}
	if !began.IsZero() {
		idle = time.Since(began)
	}
	if f.watch.Output != nil && f.watch.UntilEnd && !f.run.Run.Finished {
		f.deliverEvents(time.Now().Add(-logLag))
	} else {
		f.deliverEvents(time.Time{})
	}
	if f.watch.CaughtUp != nil {
		f.watch.CaughtUp(f.run.stage())
	}
	return idle, err
}

// deliverEvents passes on the events before a time, or all if it is zero.
func (f *follower) deliverEvents(before time.Time) {
	for len(f.events) > 0 && (before.IsZero() || f.events[0].Time.Before(before)) {
		event := f.events[0]
		f.events = f.events[1:]
		if f.watch.Replica == "" || event.Index != nil && strings.EqualFold(fmt.Sprintf("%s-%d", event.Role, *event.Index), f.watch.Replica) {
			f.watch.Event(event)
		}
	}
}

func (f *follower) keepSupervised() error {
	id := f.run.Run.ID
	outcome, err := f.home.Adopt(id)
	if outcome != supervisor.Adopted {
		f.adoptions = 0
		return err
	}
	if f.adoptions++; f.adoptions > maxAdoptions {
		path := f.home.Dir.SupervisorLog(id)
		log, _ := os.ReadFile(path) // only to quote it
		first, _, _ := strings.Cut(string(log), "\n")
		return fmt.Errorf("the supervisor of run %s keeps dying: %s\nAll that it said is in %s", id, first, path)
	}
	return err
}

// awaitSupervisor lets a command return with no process of a finished run left.
func (r *Runner) awaitSupervisor(ctx context.Context, id string) {
	for began := time.Now(); ctx.Err() == nil && time.Since(began) < exitPatience; time.Sleep(2 * time.Millisecond) {
		if !r.home.Supervised(id) {
			return
		}
	}
}
