package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"io"
	"io/fs"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
)

// labelHelper has the run's id on a helper. With engine.LabelRun, List would
// report it as a stray.
const labelHelper = "tfrun.helper"

// withHelper calls use with a helper: a container that never runs, and whose
// mounts let the API read and write the daemon's files. It is removed if use succeeds.
func (e *Engine) withHelper(ctx context.Context, run, name string, mounts container.HostConfig, use func() error) error {
	r := &request{Config: container.Config{Labels: map[string]string{labelHelper: run}}, host: mounts}
	r.host.NetworkMode = network.NetworkNone
	r.becomeHolder()
	if err := e.submit(ctx, name, r); err != nil {
		return err
	}
	if err := use(); err != nil {
		return err
	}
	return e.removeContainer(ctx, name)
}

// entry is a file or directory to send to the daemon.
type entry struct {
	header tar.Header
	data   []byte
}

func directory(name string, mode fs.FileMode, group int) entry {
	return entry{header: tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: unixMode(mode), Gid: group}}
}

func unixMode(mode fs.FileMode) int64 {
	bits := int64(mode.Perm())
	if mode&fs.ModeSetgid != 0 {
		bits |= 0o2000
	}
	if mode&fs.ModeSticky != 0 {
		bits |= 0o1000
	}
	return bits
}

func archive(entries []entry) (io.Reader, error) {
	var buffer bytes.Buffer
	w := tar.NewWriter(&buffer)
	for _, e := range entries {
		e.header.Size, e.header.ModTime = int64(len(e.data)), time.Now().Truncate(time.Second)
		if err := w.WriteHeader(&e.header); err != nil {
			return nil, err
		}
		if _, err := w.Write(e.data); err != nil {
			return nil, err
		}
	}
	return &buffer, w.Close()
}

// put writes the entries, in order, under a directory of a container.
func (e *Engine) put(ctx context.Context, name, dir string, entries []entry) error {
	content, err := archive(entries)
	if err != nil {
		return err
	}
	return e.api.CopyToContainer(ctx, name, dir, content, container.CopyToContainerOptions{})
}
