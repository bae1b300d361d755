package capture

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/tfrun/tfrun/runner/internal/logfile"
)

// A log is looked at less often the longer it has been silent.
const (
	minPoll = 5 * time.Millisecond
	maxPoll = 100 * time.Millisecond
)

// Follow passes a log to emit, from the first frame stamped at or after since.
// It returns nil at the log's end, once ended has said that no more will come.
func Follow(ctx context.Context, path string, since time.Time, ended func() (bool, error), emit func(time.Time, []byte) error) error {
	log := logfile.NewReader(path)
	for pause := minPoll; ; pause = min(2*pause, maxPoll) {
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
			if err == nil && !frame.Time.Before(since) {
				err = emit(frame.Time, frame.Text)
			}
			if err != nil {
				return err
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			pause = minPoll
		}
		if complete {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}
