package main

import (
	"context"

	"github.com/schollz/progressbar/v3"
	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/agent"
	"github.com/metrelay/metrelay/internal/agent/watch"
	"github.com/metrelay/metrelay/internal/program/command"
	"github.com/metrelay/metrelay/internal/report/identify"
)

const (
	submitFiles = 1000
	submitBytes = 4 << 20
)

func sendCommand() *cli.Command {
	return &cli.Command{
		Name:      "send",
		Usage:     "send files, and wait until the broker has confirmed them",
		ArgsUsage: "FILE|FOLDER...",
		Description: `The files are first kept in the spool, so none is lost if the broker is away. ` +
			`A folder's files go as
backlog. With no file, it sends what was kept. ` + exitCodes + `

Example:

   station-client send Z_SURF_I_58847_20260301060000_O_AWS_FTM.BIN`,
		Flags:  flags(append(factFlags(), deliveryFlags()...)...),
		Action: withSettings(send),
	}
}

func send(c *cli.Context, s agent.Settings) error {
	given, err := givenFacts(c)
	if err != nil {
		return err
	}
	files := inputs(c, s)
	if len(files) == 0 && c.Args().Present() {
		return errNoFiles
	}
	return deliver(c, s, func(d *delivery) error {
		bar := progress(int64(len(files)), "reading")
		defer func() { _ = bar.Finish() }()
		for len(files) > 0 {
			n, err := submit(c, d, s.State, files, given)
			if err != nil {
				return err
			}
			files = files[n:]
			_ = bar.Add(n)
		}
		return nil
	})
}

// submit spools some of files, and says how many it has dealt with.
func submit(c *cli.Context, d *delivery, state string, files []input, given identify.Facts) (n int, _ error) {
	var batch []agent.Submission
	var paths []string
	read := func(path string) (watch.File, error) { return readForSpool(c.Context, d.client, path, state) }
	for size := int64(0); n < min(len(files), submitFiles) && size < submitBytes; n++ {
		file, err := files[n].read(given, read)
		if err != nil {
			d.note(files[n].path, agent.Receipt{Error: err.Error()})
			continue
		}
		batch, paths, size = append(batch, file), append(paths, files[n].path), size+file.Size()
	}
	receipts, err := d.client.Submit(c.Context, batch)
	for i, receipt := range receipts {
		d.note(paths[i], receipt)
	}
	return n, err
}

// readForSpool copies a large file into the spool's folder itself, since the agent's account may not read it.
func readForSpool(ctx context.Context, client *agent.Client, path, state string) (watch.File, error) {
	file, err := watch.Read(path)
	if err != nil || file.Large == nil {
		return file, err
	}
	if err := client.MakeRoom(ctx, file.Size()); err != nil {
		return file, err
	}
	bar := progress(file.Size(), "copying "+command.Printable(file.Name), progressbar.OptionShowBytes(true))
	defer func() { _ = bar.Finish() }()
	return watch.ReadLarge(ctx, path, state, bar)
}
