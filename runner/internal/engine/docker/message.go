package docker

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/internal/capture"
)

const (
	// labelMessage has a container's MessagePath.
	labelMessage = "tfrun.message"
	// messageSuffix follows a container's name in that of its message's file or volume.
	messageSuffix = ".message"
)

// submitWithMessage creates a container with a file mounted at its MessagePath,
// since that is usually in /dev, which is gone after the exit. The file is in
// the scratch directory if the daemon can see that, else in a volume.
func (e *Engine) submitWithMessage(ctx context.Context, r *request, c engine.Container) error {
	name, target := c.ID.Name(), path.Join("/", c.MessagePath)
	r.Labels[labelMessage] = target
	mounts := slices.Clip(r.host.Mounts)
	submit := func(source string) error {
		r.host.Mounts = mounts
		if source != "" {
			r.host.Mounts = append(mounts, bindMount(source, target, false))
		}
		return e.submit(ctx, name, r)
	}
	// A mount point inside another mount would be made in the user's directory.
	if slices.ContainsFunc(c.Mounts, func(m engine.Mount) bool { _, ok := below(path.Clean(m.Path), target); return ok }) {
		return submit("")
	}

	if file, ok := e.makeMessageFile(ctx, name); ok {
		if err := submit(file); !says(err, name+messageSuffix) {
			return err
		}
		e.filesApart.Store(true)
		if err := os.Remove(file); err != nil {
			return err
		}
	}
	dir, err := e.createVolume(ctx, c.ID.Run, &engine.Volume{
		Name:  strings.TrimPrefix(name, volumeName(c.ID.Run, "")) + messageSuffix,
		Files: []engine.File{{Path: "message", Mode: 0o666}},
	})
	if err == nil {
		if err := submit(path.Join(dir, "message")); !says(err, dir) {
			return err
		}
	}
	return submit("") // better no message than no container
}

func (e *Engine) messageFile(name string) string {
	if e.dir == "" {
		return ""
	}
	return filepath.Join(absolute(e.dir), name+messageSuffix)
}

func (e *Engine) makeMessageFile(ctx context.Context, name string) (string, bool) {
	file := e.messageFile(name)
	if file == "" || !e.endpoint.local() || e.filesApart.Load() {
		return "", false
	}
	// With remapped users, the runtime may be unable to enter a private directory.
	if info, err := e.knownInfo(ctx); err != nil || slices.Contains(info.SecurityOptions, "name=userns") {
		return "", false
	}
	return file, os.MkdirAll(e.dir, 0o700) == nil && os.WriteFile(file, nil, 0o666) == nil && os.Chmod(file, 0o666) == nil
}

// readMessage returns the end of an exited container's message. It fails only
// if the daemon doesn't answer: a message that can't be read is empty.
func (e *Engine) readMessage(ctx context.Context, name, messagePath string) (string, error) {
	if messagePath == "" {
		return "", nil
	}
	if _, err := os.Stat(e.messageFile(name)); err == nil {
		return capture.Message(e.messageFile(name)), nil
	}
	text, err := e.fetchMessage(ctx, name, messagePath)
	if lostContact(err) || errors.Is(err, context.Canceled) {
		return "", err
	}
	return text, nil
}

func (e *Engine) fetchMessage(ctx context.Context, name, messagePath string) (string, error) {
	body, _, err := e.api.CopyFromContainer(ctx, name, messagePath)
	if err != nil {
		return "", err
	}
	defer func() { _ = body.Close() }()
	content := tar.NewReader(body)
	header, err := content.Next()
	// The API can't seek, and fetching a huge file would stall every List.
	if err != nil || header.Size > 16<<20 {
		return "", err
	}
	text, err := io.ReadAll(content)
	return string(text[max(0, len(text)-engine.MaxMessage):]), err
}

func (e *Engine) removeMessage(ctx context.Context, name string) error {
	if err := os.Remove(e.messageFile(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return e.removeVolume(ctx, name+messageSuffix)
}
