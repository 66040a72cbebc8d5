package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/admin/subscription"
	"github.com/metrelay/metrelay/internal/rabbit/management"
	"github.com/metrelay/metrelay/internal/report/match"
	"github.com/metrelay/metrelay/internal/report/stationlist"
	"github.com/metrelay/metrelay/topology"
)

func loadOffice(c *cli.Context) (subscription.Office, error) {
	t, err := loadTarget(c)
	if err != nil {
		return subscription.Office{}, err
	}
	return t.office()
}

// office tells the tier by the exchange for bundles, which only the national broker has.
func (t target) office() (o subscription.Office, err error) {
	if o.Endpoint, err = t.endpoint(); err != nil {
		return o, err
	}
	if o.Store, err = t.store(); err != nil {
		return o, err
	}
	api := o.Store.API
	o.Tier = topology.National
	if _, err = api.GetExchange(api.VHost, t.names().Bundles); management.IsNotFound(err) {
		o.Tier, err = topology.Province, nil
	}
	o.Names = t.topic.Names(o.Tier)
	return o, api.Explain("find the topic "+t.topic.Name, err)
}

// loadOffices returns the topic that --topic names, else all that the settings have or the broker has a journal for.
func loadOffices(c *cli.Context) ([]subscription.Office, error) {
	first, err := loadOffice(c)
	if err != nil || c.IsSet("topic") {
		return []subscription.Office{first}, err
	}
	file, err := loadSettings(c)
	if err != nil {
		return nil, err
	}
	live, err := topology.Read(first.Store.API.Client, first.Store.API.VHost)
	if err != nil {
		return nil, err
	}
	topics := file.Topics
	for _, q := range live.Queues {
		t := topology.Topic{Name: strings.TrimSuffix(strings.TrimPrefix(q.Name, "S."), ".JOURNAL")}
		if t.Names(first.Tier).Journal == q.Name &&
			!slices.ContainsFunc(topics, func(o topology.Topic) bool { return o.Name == t.Name }) {
			topics = append(topics, t)
		}
	}
	offices := make([]subscription.Office, len(topics))
	for i, topic := range topics {
		if offices[i], err = (target{file.Access, topic}).office(); err != nil {
			return nil, err
		}
	}
	return offices, nil
}

func stationsFlag() cli.Flag {
	return &cli.StringFlag{
		Name:        "stations",
		Usage:       "the station list's `FILE`, for a filter on station.lat and the like",
		DefaultText: "the settings'",
		TakesFile:   true,
	}
}

// loadStations returns nil, which is an empty list, if none is given.
func loadStations(c *cli.Context) (*stationlist.List, error) {
	if path := c.String("stations"); path != "" {
		return stationlist.Read(path, "")
	}
	file, err := loadSettings(c)
	if err != nil || file.Stations == "" {
		return nil, err
	}
	return stationlist.Read(file.Stations, file.Encoding)
}

// stationsFor loads the station list for a filter that metctl itself evaluates, and refuses one that would match
// nothing without it.
func stationsFor(c *cli.Context, source string) (*stationlist.List, error) {
	filter, err := match.Parse(source)
	if err != nil || !filter.NeedsStationList() {
		return nil, err
	}
	list, err := loadStations(c)
	if err != nil {
		return nil, err
	}
	if list == nil {
		return nil, errors.New("the filter reads the station list: give --stations FILE, " +
			"or the server's settings by --config")
	}
	return list, filter.CheckColumns(list.Columns())
}

// surveyOf says what a survey had to leave out.
func surveyOf(
	c *cli.Context,
	office subscription.Office,
	since time.Time,
	list []subscription.Status,
	roll *stationlist.List,
) (*subscription.Survey, error) {
	survey, err := office.Survey(c.Context, since, list, roll)
	if err == nil && survey.Unreadable > 0 {
		fmt.Fprintf(c.App.ErrWriter, "%d damaged entries of the journal are left out.\n", survey.Unreadable)
	}
	return survey, err
}
