package supervisor

import (
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/node"
	"github.com/tfrun/tfrun/store"
)

const (
	// nodeTimeout is how long an engine may be away before its job fails.
	nodeTimeout = 5 * time.Minute
	// cleanUpPatience bounds the wait for an engine once the job is over anyway.
	// What is left is removed by a later command.
	cleanUpPatience = 30 * time.Second
	cancelPatience  = 3 * time.Second
)

// trouble tracks for how long the engine has been failing.
type trouble struct {
	silentSince time.Time // it hasn't listed the run's containers
	stuckSince  time.Time // it hasn't managed to stop or remove one
	lastLogged  string
}

func (s *supervisor) noteAnswer(err error) {
	switch {
	case err == nil && !s.silentSince.IsZero():
		s.silentSince = time.Time{}
		s.inbox.addEvent(store.Event{Reason: "EngineReachable", Message: "the engine answers again"})
	case err == nil:
	case s.silentSince.IsZero():
		s.silentSince = time.Now()
		if !s.record.Run.Finished {
			s.inbox.addEvent(store.Event{Reason: "EngineUnreachable", Message: err.Error(), Warning: true})
		}
	case time.Since(s.silentSince) > nodeTimeout:
		s.inbox.fail("NodeLost", fmt.Sprintf("the engine has not answered for %s: %v", nodeTimeout, err))
	}
}

// noteCleanUp is told how each batch of stops and removals went.
func (s *supervisor) noteCleanUp(err error) {
	switch {
	case err == nil:
		s.stuckSince = time.Time{}
	case s.stuckSince.IsZero():
		s.stuckSince = time.Now()
		s.logOnce(err)
		if !s.record.Run.Finished {
			s.inbox.addEvent(store.Event{Reason: "CleanUpFailed", Message: err.Error(), Warning: true})
		}
	}
}

func (s *supervisor) gaveUp() bool {
	patience := cleanUpPatience
	if s.desire.Cancel != nil || s.record.Run.Finished {
		patience = cancelPatience
	}
	outlasted := func(since time.Time, limit time.Duration) bool { return !since.IsZero() && time.Since(since) > limit }
	return outlasted(s.silentSince, patience) || outlasted(s.stuckSince, cleanUpPatience)
}

// engineFailed ends the run, unless the engine is only away, which may pass.
func (s *supervisor) engineFailed(what string, err error) {
	if !errors.Is(err, engine.ErrUnreachable) {
		s.inbox.fail("EngineError", fmt.Sprintf("%s: %v", what, err))
	}
}

func (s *supervisor) checkBoot() {
	if boot := node.BootID(); boot != "" && s.setup.Boot != "" && boot != s.setup.Boot {
		s.inbox.fail("NodeLost", "the machine was restarted before the job ended. The training itself did not fail: run it again")
	}
}

func (s *supervisor) logOnce(err error) {
	if err.Error() != s.lastLogged {
		s.lastLogged = err.Error()
		log.Print(err)
	}
}
