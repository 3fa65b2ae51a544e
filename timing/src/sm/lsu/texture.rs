//! The texture cache. Hits and misses leave through one queue in order, so a hit waits for the
//! misses before it, and the tags can change as soon as a line is asked for.

use std::collections::VecDeque;

use warpreel_formats::config::{Config, ConfigError};

use crate::cache::keys::Allocate;
use crate::cache::{Line, Tags};
use crate::message::Reply;
use crate::sm::cache::MissQueue;
use crate::sm::keys::TextureCacheConfig;
use crate::{Registry, Request, RequestKind, Requester};

/// Transactions that have left the queue and wait for the write-back port.
const RESULT_SLOTS: usize = 2;

struct Fragment {
    access: u32,
    line: u64,
    missed: bool,
    missing_sectors: u8,
}

pub(crate) struct TextureCache {
    pub queue: MissQueue,
    pub results: VecDeque<u32>,
    fragments: VecDeque<Fragment>,
    /// The token of the first fragment. Tokens count up, and wrap.
    first_token: u32,
    fragment_limit: usize,
    misses: usize,
    miss_limit: usize,
    tags: Tags,
    line_bytes: u32,
    allocate: Allocate,
    perfect: bool,
}

impl TextureCache {
    pub fn new(config: &Config, registry: &Registry) -> Result<Self, ConfigError> {
        let cache = &TextureCacheConfig::of(config).cache;
        Ok(Self {
            queue: MissQueue::new(cache.miss_queue),
            results: VecDeque::new(),
            fragments: VecDeque::new(),
            first_token: 0,
            fragment_limit: cache.mshr_merge as usize,
            misses: 0,
            miss_limit: cache.mshrs as usize,
            tags: Tags::new(cache, config, registry)?,
            line_bytes: cache.line_size,
            allocate: cache.allocate,
            perfect: cache.perfect,
        })
    }

    /// Transactions in the in-order queue.
    #[inline]
    pub fn len(&self) -> usize {
        self.fragments.len()
    }

    pub fn has_room(&self) -> bool {
        self.fragments.len() < self.fragment_limit
            && self.misses < self.miss_limit
            && self.queue.require(1).is_ok()
    }

    /// Takes a transaction, for which it must have room, and says whether it missed.
    pub fn read(&mut self, line: u64, access: u32, requester: Requester) -> bool {
        let mut fragment = Fragment { access, line, missed: false, missing_sectors: 0 };
        match self.tags.find(self.tags.set_of(line), line) {
            Some(place) => self.tags.touch(place),
            None if self.perfect => {}
            None => {
                let token = self.first_token.wrapping_add(self.fragments.len() as u32);
                let request = Request::new(RequestKind::Texture, line, self.line_bytes, requester, token);
                self.queue.push(request);
                (fragment.missed, fragment.missing_sectors) = (true, request.sectors);
                self.misses += 1;
                if self.allocate == Allocate::OnMiss {
                    self.install(line);
                }
            }
        }
        let missed = fragment.missed;
        self.fragments.push_back(fragment);
        missed
    }

    fn install(&mut self, line: u64) {
        let set = self.tags.set_of(line);
        if self.tags.find(set, line).is_none()
            && let Some(place) = self.tags.victim(set)
        {
            self.tags.install(place, line, Line { valid: 1, ..Line::default() });
        }
    }

    pub fn fill(&mut self, reply: &Reply) {
        let fragment = &mut self.fragments[reply.token.wrapping_sub(self.first_token) as usize];
        fragment.missing_sectors &= !reply.sectors;
        if fragment.missing_sectors == 0 && self.allocate == Allocate::OnFill {
            let line = fragment.line;
            self.install(line);
        }
    }

    /// Whether the oldest transaction has its data.
    pub fn can_deliver(&self) -> bool {
        self.fragments.front().is_some_and(|fragment| fragment.missing_sectors == 0)
    }

    /// Moves at most one transaction from the queue to the results.
    pub fn deliver(&mut self) {
        if self.can_deliver()
            && self.results.len() < RESULT_SLOTS
            && let Some(fragment) = self.fragments.pop_front()
        {
            self.first_token = self.first_token.wrapping_add(1);
            self.misses -= usize::from(fragment.missed);
            self.results.push_back(fragment.access);
        }
    }
}
