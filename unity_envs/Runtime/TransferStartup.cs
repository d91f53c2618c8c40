using System;
using UnityEngine;
using UnityEngine.SceneManagement;

namespace MLAgentsTransfer
{
    /// <summary>Put this in an otherwise empty first scene. It opens the scene that the trainer names.</summary>
    public class TransferStartup : MonoBehaviour
    {
        const int k_UnknownScene = 22;  // the exit code of Unity's example project

        [Tooltip("Used when the command line names no scene, as in the Editor.")]
        public string scene = "3DBall";

        [Tooltip("Add the source's sensor to 3DBallHard or Visual3DBall, as --teacher-sensor does.")]
        public bool teacherSensor;

        void Start()
        {
            var wanted = Environment.GetEnvironmentVariable("SCENE_NAME");
            if (string.IsNullOrEmpty(wanted))
            {
                wanted = CommandLine.Value("--mlagents-scene-name") ?? CommandLine.Value("--scene") ?? scene;
            }

            if (Application.CanStreamedLevelBeLoaded(wanted))
            {
                SceneManager.LoadScene(wanted);
            }
            else if (!BallScenes.TryBuild(wanted, teacherSensor || CommandLine.Has("--teacher-sensor")))
            {
                Debug.LogError($"There is no scene {wanted}. Add it to the build's scene list.");
                Application.Quit(k_UnknownScene);
            }
        }
    }
}
