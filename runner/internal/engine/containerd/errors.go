//go:build linux

package containerd

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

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

func ignoreAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// says looks for any of the phrases in an error, for causes that have no code of their own.
func says(err error, phrases ...string) bool {
	return err != nil && slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(err.Error(), phrase) })
}
