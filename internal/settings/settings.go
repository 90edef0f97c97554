// Package settings reads the defaults and lower bounds that the tags of
// active.Config declare. The flags of orderd go by the same tags, so that each
// number is written once.
package settings

import (
	"errors"
	"reflect"
	"strconv"
	"time"
)

// A Setting is one number or duration in a configuration.
type Setting struct {
	Name    string // of its field
	Default string // as it would be typed after a flag
	Value   reflect.Value
	least   string
}

// Of returns the fields of config for which the field of the same name in Declared has a min tag.
func Of[Declared, Config any](config *Config) (all []Setting) {
	for field := range reflect.TypeFor[Declared]().Fields() {
		if least, ok := field.Tag.Lookup("min"); ok {
			value := reflect.ValueOf(config).Elem().FieldByName(field.Name)
			all = append(all, Setting{Name: field.Name, Default: field.Tag.Get("default"), Value: value, least: least})
		}
	}
	return all
}

// Fill gives the setting its default if it is zero.
func (s Setting) Fill() {
	if s.Value.IsZero() && s.Default != "" {
		s.Value.SetInt(parse(s.Default))
	}
}

// Check says what the setting must be, if it is too low.
func (s Setting) Check() error {
	switch least := parse(s.least); {
	case s.Value.Int() >= least:
		return nil
	case least == 0:
		return errors.New("must not be negative")
	case s.least == "1ns":
		return errors.New("must be more than 0s")
	default:
		return errors.New("must be at least " + s.least)
	}
}

// parse reads a whole number or a duration.
func parse(tag string) int64 {
	if number, err := strconv.ParseInt(tag, 10, 64); err == nil {
		return number
	}
	duration, err := time.ParseDuration(tag)
	if err != nil {
		panic(err) // only a malformed tag can cause this
	}
	return int64(duration)
}
