package capture

import (
	"context"
	"errors"
	"io"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/logfile"
)

// Follow passes each sink the log in dir that is named after its stream. It
// returns nil at the logs' end, once ended has said that no more will come.
// That end must come with a change in dir, or in one of otherDirs.
func Follow(ctx context.Context, dir string, ended func() (bool, error), sinks []engine.Sink, otherDirs ...string) error {
	followers, ctx := errgroup.WithContext(ctx)
	for _, sink := range sinks {
		followers.Go(func() error {
			pace := NewPace(append([]string{dir}, otherDirs...)...)
			defer pace.Stop()
			return follow(ctx, logfile.NewReader(filepath.Join(dir, string(sink.Stream))), pace, ended, sink)
		})
	}
	return followers.Wait()
}

func follow(ctx context.Context, log *logfile.Reader, pace *Pace, ended func() (bool, error), sink engine.Sink) error {
	for {
		// Asked first: a log is complete only if it is read after its writer has gone.
		complete, err := ended()
		if err != nil {
			return err
		}
		for {
			frame, err := log.Next()
			if errors.Is(err, io.EOF) {
				break
			}
			if err == nil && !frame.Time.Before(sink.Since) {
				err = sink.Emit(frame.Time, frame.Text)
			}
			if err != nil {
				return err
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			pace.Quicken()
		}
		if complete {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-pace.Next():
		}
	}
}
