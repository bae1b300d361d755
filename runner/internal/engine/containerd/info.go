//go:build linux

package containerd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"

	"github.com/containerd/errdefs/pkg/errgrpc"
	"golang.org/x/sys/unix"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// Info describes this machine.
func (h *handle) Info(ctx context.Context) (_ engine.Info, err error) {
	ctx, leave := h.enter(ctx)
	defer leave(&err)
	ctx, cancel := context.WithTimeout(ctx, quick)
	defer cancel()
	version, err := h.client.Version(ctx)
	if err != nil {
		return engine.Info{}, h.endpoint.diagnose(ctx, errgrpc.ToNative(err))
	}
	if os.Geteuid() != 0 {
		return engine.Info{}, errors.New("the containerd engine needs root, to mount images and make networks; run tfrun with sudo, or use --engine docker")
	}
	var machine unix.Sysinfo_t
	if err := unix.Sysinfo(&machine); err != nil {
		return engine.Info{}, fmt.Errorf("finding this machine's memory: %w", err)
	}
	info := engine.Info{
		Version:     version.Version,
		Arch:        runtime.GOARCH,
		CPUs:        runtime.NumCPU(),
		MemoryBytes: int64(machine.Totalram) * int64(machine.Unit),
		Isolated:    true,
		Warnings:    controllers().warnings(),
	}
	if err := h.endpoint.checkNetworkTools(); err != nil {
		info.HostNetworkOnly = true
		info.Warnings = append(info.Warnings, "replicas use the host's network: "+err.Error())
	}
	return info, nil
}

// diagnose gives the cause and the fix for a daemon that doesn't answer.
func (ep Endpoint) diagnose(ctx context.Context, cause error) error {
	conn, err := ep.dial(ctx)
	if err == nil {
		_ = conn.Close()
	}
	why := fmt.Sprintf("containerd at %s: %v; check that this is containerd's socket, and see `systemctl status containerd`", ep.Address, cause)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		why = "there is no containerd socket at " + ep.Address + "; start containerd, or set CONTAINERD_ADDRESS"
	case errors.Is(err, fs.ErrPermission):
		why = "you may not use containerd's socket, " + ep.Address + "; run tfrun with sudo"
	case errors.Is(err, unix.ECONNREFUSED):
		why = "nothing listens at " + ep.Address + "; start containerd (`sudo systemctl start containerd`)"
	}
	return fmt.Errorf("%w: %s", engine.ErrUnreachable, why)
}
