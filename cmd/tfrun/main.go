// Command tfrun runs Kubeflow training jobs with no Kubernetes.
package main

import (
	"context"
	"os"

	"github.com/tfrun/tfrun/runner"
)

func main() {
	code, background := runner.Reexec(os.Args[1:])
	if !background {
		code = run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	}
	os.Exit(code)
}
