#!/bin/sh
# Runs the quick rows of the Spin models' checks; `make model` runs them all.
exec tests/model/verify.sh '^quick'
