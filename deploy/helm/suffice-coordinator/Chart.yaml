apiVersion: v2
name: suffice-coordinator
description: A Suffice coordinator.
version: 0.1.0
appVersion: 0.1.0
