apiVersion: v2
name: suffice-peer
description: A Suffice peer.
version: 0.1.0
appVersion: 0.1.0
