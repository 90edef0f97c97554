-- +goose Up
-- What a program has asked the store to remember about itself.
CREATE TABLE facts (fact TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
