package lab

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
)

// Postgres is the system's PostgreSQL on loopback, with its default durability.
type Postgres struct {
	*Process
	URL string
}

// StartPostgres starts a server with one empty database. Its files go when this process ends.
func StartPostgres() (*Postgres, error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(found) == 0 {
		return nil, errors.New("PostgreSQL is not installed: run scripts/install")
	}
	dir, err := Scratch()
	if err != nil {
		return nil, err
	}
	bin, port, password := filepath.Dir(found[len(found)-1]), FreePort(), rand.Text()
	if err := writeFiles(dir, map[string]string{"password": password}); err != nil {
		return nil, err
	}
	as := []string{"env", "--chdir", dir}
	var steps [][]string
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root
		as = append(as, "setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups", "--pdeathsig=KILL")
		steps = append(steps, []string{"chown", "-R", "postgres", dir})
	}
	steps = append(steps, slices.Concat(as, []string{
		bin + "/initdb",
		"--pgdata=data",
		"--username=lab",
		"--pwfile=password",
		"--auth=scram-sha-256",
		"--encoding=UTF8",
		"--no-locale",
		"--no-sync",
	}))
	for _, step := range steps {
		if out, err := exec.Command(step[0], step[1:]...).CombinedOutput(); err != nil {
			return nil, fmt.Errorf("prepare PostgreSQL: %w\n%s", err, out)
		}
	}
	p := &Postgres{URL: fmt.Sprintf("postgres://lab:%s@%s/postgres", password, Loopback(port))}
	p.Process = &Process{
		Name: "PostgreSQL",
		Path: as[0],
		Log:  filepath.Join(dir, "log"),
		Args: slices.Concat(as[1:], []string{
			bin + "/postgres", "-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(port), "-k", "",
		}),
	}
	if err := p.Start(); err != nil {
		return nil, err
	}
	return p, p.Await(func() error {
		return exec.Command(bin+"/pg_isready", "-h", "127.0.0.1", "-p", strconv.Itoa(port)).Run()
	})
}
