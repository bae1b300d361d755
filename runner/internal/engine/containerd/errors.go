//go:build linux

package containerd

import (
	"errors"
	"io/fs"

	"github.com/containerd/errdefs"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func unavailable(err error) bool {
	return errdefs.IsUnavailable(err) || status.Code(err) == codes.Unavailable
}

func notFound(err error) bool { return errdefs.IsNotFound(err) || status.Code(err) == codes.NotFound }

func ignoreNotFound(err error) error {
	if notFound(err) {
		return nil
	}
	return err
}

func ignoreExists(err error) error {
	if errdefs.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func ignoreAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
