package lab

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Version names a RabbitMQ that scripts/install provides.
type Version string

const (
	// Current is the reference broker, from conda-forge.
	Current Version = "4.2"
	// Debian is the broker that the system's own packages give: 3.10 on Debian 12.
	Debian Version = "3.10"
)

// Installed lists the brokers on this machine, the reference first. Without micromamba there is only Debian's.
// It is never empty: with none installed it names Debian's, so that using it fails with the remedy.
func Installed() []Version {
	if _, err := Current.find(); err != nil {
		return []Version{Debian}
	}
	if _, err := Debian.find(); err != nil {
		return []Version{Current}
	}
	return []Version{Current, Debian}
}

// DefaultVersion is the one that LAB_RABBITMQ names, else the first that is installed.
func DefaultVersion() Version { return cmp.Or(Version(os.Getenv("LAB_RABBITMQ")), Installed()[0]) }

// Variable is the environment variable that names a shared broker of this version: its two URLs, with a comma between.
func (v Version) Variable() string { return "LAB_RABBITMQ_" + strings.ReplaceAll(string(v), ".", "_") }

// installation says where a broker's scripts and its Erlang are.
type installation struct{ sbin, erlang string }

func (v Version) find() (installation, error) {
	cache, err := Cache()
	if err != nil {
		return installation{}, err
	}
	prefix := filepath.Join(cache, "rabbitmq-"+string(v))
	pattern, erlang := "lib/rabbitmq/sbin", filepath.Join(prefix, "bin")
	if v == Debian {
		pattern, erlang = "usr/lib/rabbitmq/lib/rabbitmq_server-*/sbin", "/usr/bin"
	}
	found, _ := filepath.Glob(filepath.Join(prefix, pattern)) // The pattern is well formed.
	if len(found) == 0 {
		return installation{}, fmt.Errorf("RabbitMQ %s is not in %s: run scripts/install (it knows %s and %s)",
			v, prefix, Current, Debian)
	}
	return installation{sbin: found[0], erlang: erlang}, nil
}
