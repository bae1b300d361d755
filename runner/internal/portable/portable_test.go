// Package portable checks that tfrun builds for the platforms that its tests don't run on.
package portable

import (
	"os"
	"testing"

	"golang.org/x/tools/go/packages"
)

// A type check takes a tenth of the time of compiling every dependency again.
func TestTheProgramTypeChecksForMacOS(t *testing.T) {
	program, err := packages.Load(&packages.Config{
		Mode: packages.NeedImports | packages.NeedDeps | packages.NeedTypes,
		Env:  append(os.Environ(), "GOOS=darwin", "GOARCH=arm64", "CGO_ENABLED=0"),
	}, "github.com/tfrun/tfrun/cmd/tfrun")
	if err != nil || len(program) != 1 {
		t.Fatalf("loaded %v: %v", program, err)
	}
	for pkg := range packages.Postorder(program) {
		for _, err := range pkg.Errors {
			t.Error(err)
		}
	}
}
