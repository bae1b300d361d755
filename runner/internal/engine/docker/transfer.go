package docker

import (
	"context"
	"fmt"
	"io"

	"github.com/docker/docker/client"
)

// Export gives an image as `docker save` does. It has no deadline, since the
// daemon may copy all layers before it sends a byte.
func (e *Engine) Export(ctx context.Context, id string) (io.ReadCloser, error) {
	// The daemon may report a missing image only inside the stream.
	if _, err := e.Image(ctx, id); err != nil {
		return nil, err
	}
	archive, err := e.api.ImageSave(ctx, []string{id})
	return archive, e.explain(advise("saving the image "+id, err))
}

// Import loads an archive as `docker load` does.
func (e *Engine) Import(ctx context.Context, archive io.Reader) error {
	source := &watchedReader{Reader: archive, failed: make(chan error, 1)}
	response, err := e.api.ImageLoad(ctx, source, client.ImageLoadWithQuiet(true))
	if err == nil {
		defer func() { _ = response.Body.Close() }()
		err = readMessages(response.Body, func(pullMessage) {})
	}
	select {
	case cause := <-source.failed:
		// The client would blame this daemon's connection.
		return fmt.Errorf("reading the image to load: %w", cause)
	default:
		return e.explain(advise("loading an image", err))
	}
}

// watchedReader passes on its first failure.
type watchedReader struct {
	io.Reader
	failed chan error
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && err != io.EOF && len(r.failed) == 0 {
		r.failed <- err
	}
	return n, err
}

// Tag gives an image a name, and takes it from any other.
func (e *Engine) Tag(ctx context.Context, id, ref string) (err error) {
	ctx, done := e.within(ctx, quick)
	defer done(&err)
	return advise("tagging "+ref, markNotFound(e.api.ImageTag(ctx, id, ref), "image "+id))
}
