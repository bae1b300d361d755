#!/bin/sh
# Usage: master.sh DIR SSH ARGUMENT...
# Runs ssh until it ends or standard input closes, as that does when the caller
# dies. Then it deletes DIR, and kills what is left of its process group.
dir=$1
shift
exec 3<&0
"$@" </dev/null 3<&- &
ssh=$!
exec 2>/dev/null
{
	read -r _ <&3
	kill -s KILL "$ssh"
} &
wait "$ssh"
kill -s KILL "$!"
wait
PATH=/bin:/usr/bin:$PATH
rm -rf -- "$dir"
kill -s KILL 0
