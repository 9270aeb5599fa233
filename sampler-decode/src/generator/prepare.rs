//! The slow part of admitting a request, which needs neither the model nor the sampler.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use super::completion::Completion;
use super::follower::Follower;
use super::plan::Plan;
use super::prompt::{Prompt, PromptReport};
use super::setup::Setup;
use crate::lookahead::Lookahead;
use crate::{Budget, GenerationParams, Result, Unenforced};

/// Checks requests, tokenises their prompts and compiles their grammars, on any thread.
///
/// It comes from [`Generator::preparer`](crate::Generator::preparer), and clones are cheap.
///
/// ```
/// use std::sync::mpsc::Sender;
/// use sampler_decode::{GenerationParams, PreparedRequest, Preparer, Result};
///
/// /// Runs on a connection's thread. The thread that steps calls `submit_prepared`.
/// fn receive(preparer: &Preparer, prompt: &str, body: &str, queue: &Sender<PreparedRequest>) -> Result<()> {
///     let request = preparer.prepare(prompt, &GenerationParams::from_json(body)?)?;
///     _ = queue.send(request);
///     Ok(())
/// }
/// ```
#[derive(Clone)]
pub struct Preparer {
    pub(super) setup: Arc<Setup>,
    pub(super) budget: Budget,
}

/// A request that is ready for [`Generator::submit_prepared`](crate::Generator::submit_prepared).
pub struct PreparedRequest {
    pub(super) setup: Arc<Setup>,
    /// For a model with an encoder, it lacks its prompt until the request is submitted.
    pub(super) plan: Plan,
    pub(super) prompt: PromptReport,
    /// What every output starts as.
    pub(super) empty: Completion,
    pub(super) lookahead: Option<Lookahead>,
    pub(super) unenforced: Vec<Unenforced>,
    pub(super) received: Instant,
}

impl Preparer {
    /// Gives the requests that it prepares this budget in place of the generator's.
    #[must_use]
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// Checks a request and does the work that comes before its first step.
    ///
    /// # Errors
    ///
    /// [`Error::Param`](crate::Error::Param), [`Error::Prompt`](crate::Error::Prompt),
    /// [`Error::Tokenizer`](crate::Error::Tokenizer) or [`Error::Grammar`](crate::Error::Grammar)
    /// for what is wrong with the request, [`Error::Guidance`](crate::Error::Guidance) if its first
    /// mask cannot be made, and [`Error::OverBudget`](crate::Error::OverBudget).
    pub fn prepare(
        &self,
        prompt: impl Into<Prompt>,
        params: &GenerationParams,
    ) -> Result<PreparedRequest> {
        let (received, setup) = (Instant::now(), &*self.setup);
        setup.check(params)?;
        let mut plan = Plan::new(params, setup, self.budget)?;
        let (ids, prompt_work) = prompt.into().into_ids(&plan, setup)?;
        let lookahead = match setup.info.has_encoder {
            true => None,
            false => continue_from(ids.clone(), &mut plan, setup)?,
        };
        let guides = setup.guides.clone().with_limits(self.budget.grammar);
        let cursor = || guides.cursor(params, &plan.prompt, plan.last_ids(), prompt_work);
        let cursor = params.is_guided().then(cursor).transpose()?;
        Ok(PreparedRequest {
            setup: self.setup.clone(),
            prompt: PromptReport::new(ids, params),
            unenforced: (cursor.as_ref()).map_or(Vec::new(), |cursor| cursor.unenforced().to_vec()),
            empty: Completion::new(&plan, cursor.map(Follower::new).transpose()?)?,
            plan,
            lookahead,
            received,
        })
    }
}

impl PreparedRequest {
    /// The prompt, encoded and truncated.
    pub fn prompt_token_ids(&self) -> &[u32] {
        &self.prompt.token_ids
    }

    /// The keywords of the request's JSON schema that its outputs may break.
    pub fn unenforced(&self) -> &[Unenforced] {
        &self.unenforced
    }
}

/// Gives a plan the tokens that its outputs continue, and gathers their n-grams for lookahead.
pub(super) fn continue_from(
    prompt: Vec<u32>,
    plan: &mut Plan,
    setup: &Setup,
) -> Result<Option<Lookahead>> {
    plan.set_prompt(prompt, setup.info.context_length);
    plan.check_budget()?;
    Ok((plan.lookahead()).map(|config| Lookahead::new(&config, &plan.prompt)))
}

impl fmt::Debug for Preparer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Preparer")
            .field("budget", &self.budget)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for PreparedRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PreparedRequest").finish_non_exhaustive()
    }
}
