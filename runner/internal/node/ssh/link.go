// Package ssh reaches a node through one connection of the system's ssh, so
// that the user's keys, jump hosts and host-key policy apply.
package ssh

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	redialPause = time.Second
	// refusedPause is long, because servers ban a client that keeps failing to log in.
	refusedPause = 20 * time.Second
)

// Link is the connection to one node. It is safe for concurrent use.
//
// The first use waits for the connection. Whenever there is none after that,
// calls fail at once, while it is dialled again in the background. Such errors
// wrap engine.ErrUnreachable, and ErrDown unless the node refuses us.
type Link struct {
	target Target
	life   context.Context
	close  func()

	start   sync.Once
	tried   chan struct{} // closed once the first attempt has an outcome
	stopped chan struct{}

	mu     sync.Mutex
	master *master // nil if err is set
	err    error
}

// Open returns a link, and does nothing until its first use.
func Open(t Target) *Link {
	l := &Link{target: t, tried: make(chan struct{}), stopped: make(chan struct{})}
	l.life, l.close = context.WithCancel(context.Background())
	return l
}

// Close ends the connection and all that runs over it, and returns once ssh is gone.
func (l *Link) Close() error {
	l.close()
	l.start.Do(func() { close(l.stopped) })
	<-l.stopped
	return nil
}

func (l *Link) keepConnected() {
	defer close(l.stopped)
	tried := sync.OnceFunc(func() { close(l.tried) })
	set := func(m *master, err error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.master, l.err = m, err
		tried()
	}
	for l.life.Err() == nil {
		m, err := connect(l.life, l.target)
		if err == nil {
			set(m, nil)
			<-m.ended
			err = m.dropped()
		}
		set(nil, err)
		pause := refusedPause
		if errors.Is(err, ErrDown) {
			pause = redialPause
		}
		select {
		case <-time.After(pause):
		case <-l.life.Done():
		}
	}
}

func (l *Link) current(ctx context.Context) (*master, error) {
	l.start.Do(func() { go l.keepConnected() })
	select {
	case <-l.tried:
	case <-l.life.Done():
	case <-ctx.Done():
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return nil, &failure{target: l.target, kind: ErrDown, problem: "no answer yet", fix: checkRoute(l.target)}
		}
		return nil, ctx.Err()
	}
	if l.life.Err() != nil {
		return nil, &failure{target: l.target, problem: "the link is closed"}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.master, l.err
}

// bounded gives a call a deadline, unless its caller has.
func bounded(ctx context.Context, limit time.Duration) (context.Context, func()) {
	if _, has := ctx.Deadline(); has {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, limit)
}
