// Package enrol makes and revokes the broker's accounts for stations, gateways,
// processors, provinces and consumers.
package enrol

import (
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/management"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/topology"
)

// tagPrefix marks the users that enrolment may replace or delete. The tag itself grants nothing.
const tagPrefix = "metrelay-"

// An Office enrols accounts for some topics of one virtual host.
type Office struct {
	API      *management.Client
	Endpoint broker.Endpoint
	Topics   []topology.Topic
}

func (o Office) store(topic topology.Topic) record.Store {
	n := topic.Names(topology.Province) // Both tiers name these alike.
	return record.Store{API: o.API, Endpoint: o.Endpoint, Exchange: n.State, Control: n.Control}
}

// Stores returns where each topic's accounts are recorded.
func (o Office) Stores() []record.Store {
	stores := make([]record.Store, len(o.Topics))
	for i, topic := range o.Topics {
		stores[i] = o.store(topic)
	}
	return stores
}

// Record stores what the accounts may claim, or nothing if one of them cannot be enrolled.
// It comes before Issue, so that no account ever sends unchecked.
func (o Office) Record(accounts []topology.Account) error {
	users, err := o.users()
	if err != nil {
		return err
	}
	records := make([]record.Record, len(accounts))
	for i, a := range accounts {
		if err := validate(a); err != nil {
			return err
		}
		if tags, exists := users[a.Name]; exists && !slices.Equal(tags, tagsOf(a.Role)) {
			return fmt.Errorf("the broker has a user %s that was not enrolled as a %s: choose another name, "+
				"or remove that user first", a.Name, a.Role)
		}
		if _, err := o.rights(a); err != nil {
			return err
		}
		if records[i], err = record.New(topology.AccountKind, a.Name, a); err != nil {
			return err
		}
	}
	for _, store := range o.Stores() {
		if err := store.Put(records...); err != nil {
			return err
		}
	}
	return nil
}

func validate(a topology.Account) error {
	switch {
	case !regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`).MatchString(a.Name):
		return fmt.Errorf("the name %.80q cannot stand in a routing key: use 1 to 64 letters, digits, _ or -", a.Name)
	case a.Role == topology.RoleProvince && !envelope.IsCentre(a.Name):
		return fmt.Errorf("a province is enrolled as its centre, four capital letters such as BEHZ, not %q", a.Name)
	case a.Role != topology.RoleProvince && a.Role != topology.RoleConsumer && !envelope.IsCentre(a.Centre):
		return fmt.Errorf("the centre of %s is %.80q: give --centre with four capital letters, such as BEHZ",
			a.Name, a.Centre)
	case slices.ContainsFunc(a.Stations, func(id string) bool { return id == "" || strings.ContainsAny(id, ", ") }):
		return errors.New("give one station to each --station, or use --list")
	case (a.Role == topology.RoleGateway || a.Role == topology.RoleProcessor) && len(a.Stations) == 0:
		return fmt.Errorf("the %s %s has no stations: give --station or --list", a.Role, a.Name)
	}
	return nil
}

func tagsOf(role topology.Role) rabbithole.UserTags {
	return rabbithole.UserTags{tagPrefix + string(role)}
}

func (o Office) users() (map[string]rabbithole.UserTags, error) {
	list, err := o.API.ListUsers()
	users := make(map[string]rabbithole.UserTags, len(list))
	for _, u := range list {
		users[u.Name] = u.Tags
	}
	return users, o.API.Explain("list the users", err)
}

// A grant is an account with its rights and a new secret.
type grant struct {
	topology.Account
	rights
	secret string
}

func (o Office) grant(a topology.Account) (grant, error) {
	r, err := o.rights(a)
	return grant{a, r, rand.Text()}, err
}

func (o Office) admit(g grant) error {
	user := rabbithole.UserSettings{
		Tags:             tagsOf(g.Role),
		PasswordHash:     rabbithole.Base64EncodedSaltedPasswordHashSHA256(g.secret),
		HashingAlgorithm: rabbithole.HashingAlgorithmSHA256,
	}
	if err := management.Done(o.API.PutUser(g.Name, user)); err != nil {
		return err
	}
	// The keys come first: an exchange with no topic permission takes any.
	for _, exchange := range g.publish {
		keys := rabbithole.TopicPermissions{Exchange: exchange, Write: g.keys, Read: "^$"}
		if err := management.Done(o.API.UpdateTopicPermissionsIn(o.API.VHost, g.Name, keys)); err != nil {
			return err
		}
	}
	if err := management.Done(o.API.UpdatePermissionsIn(o.API.VHost, g.Name, g.permissions())); err != nil {
		return err
	}
	return management.Done(o.API.CloseAllConnectionsOfUser(g.Name))
}
