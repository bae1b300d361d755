#!/bin/sh
# Builds the trainer and runs it as a job. `make demo` calls this from the repository's root.
set -eu

build() { CGO_ENABLED=0 "${GO:-go}" build -trimpath -buildvcs=false -o "$1/quickstart" ./examples/quickstart; }

if arch=$(docker version --format '{{.Server.Arch}}' 2>/dev/null) && [ -n "$arch" ]; then
	echo "Docker answers: running the quickstart in containers, from an image built here."
	(export GOOS=linux GOARCH="$arch" && build bin/demo/image)
	chmod 755 bin/demo/image/quickstart
	# Its warnings are shown only if it fails.
	output=$(docker build --quiet --tag tfrun-quickstart:local --file examples/quickstart/Dockerfile bin/demo/image 2>&1) || {
		printf '%s\n' "$output" >&2
		exit 1
	}
	engine=docker
else
	echo "Docker does not answer: running the quickstart as plain processes, with --engine process."
	build bin/demo/host
	PATH="$PWD/bin/demo/host:$PATH"
	engine=process
fi

exec bin/tfrun up --engine "$engine" examples/quickstart/tfjob.yaml
