#!/bin/sh
# Usage: host.sh DIR CGROUP
# Holds a test host's namespaces until standard input closes, then deletes what
# the host left. It prints the process id through which to enter them.
dir=$1 cgroup=$2

# The inner shell is the first process of its PID namespace, so everything in
# the host dies with it. While it waits for cat, it reaps orphans.
# shellcheck disable=SC2016
unshare --net --mount --uts --pid --fork sh -ec '
	read -r pid _ </proc/self/stat
	mount -t proc proc /proc
	mount -t tmpfs tmpfs /run
	[ ! -d /etc/docker ] || mount -t tmpfs tmpfs /etc/docker
	mkdir "$1/docker" "$1/docker-data"
	mount --bind "$1/docker-data" "$1/docker"
	ip link set lo up
	echo "$pid"
	cat >/dev/null
	exit
' sh "$dir"

rm -rf "$dir"
for group in /sys/fs/cgroup/"$cgroup" /sys/fs/cgroup/*/"$cgroup"; do
	[ ! -d "$group" ] || find "$group" -depth -type d -exec rmdir {} +
done
